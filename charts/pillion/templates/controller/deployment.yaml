{{- $component := list . "controller" -}}
{{ include "pillion.deployment" $component }}
      # Long enough to store a token refresh that is in flight.
      terminationGracePeriodSeconds: 45
      containers:
        - {{ include "pillion.container" $component | indent 10 | trim }}
          args:
            - controller
            - --port=7413
            - --api-service={{ .Release.Namespace }}/{{ include "pillion.name" . }}-controller:http
            - --log-level={{ .Values.controller.logLevel }}
            {{- range .Values.namespaces }}
            - --namespace={{ . }}
            {{- end }}
            {{- with .Values.oauth.callbackURL }}
            - {{ print "--callback-url=" . | quote }}
            {{- end }}
            {{- if .Values.broker.enabled }}
            - --broker-ca=/etc/pillion/broker/ca.crt
            {{- if .Values.broker.userIssuers }}
            - --broker-verifies-users
            {{- end }}
            {{- end }}
            {{- if .Values.runner.services }}
            {{- /* The kubelet would fill in a $(NAME) that is meant for the servers' containers. */}}
            - {{ print "--runner=" (include "pillion.runner" . | replace "$" "$$") | quote }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            {{- range include "pillion.env" .Values.controller.env | fromJsonArray }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: http, containerPort: 7413}
          {{- include "pillion.probes" (list "http" "HTTP" "/readyz") | nindent 10 }}
          {{- if .Values.broker.enabled }}
          volumeMounts:
            - {name: broker-ca, mountPath: /etc/pillion/broker, readOnly: true}
      volumes:
        - name: broker-ca
          {{- if eq .Values.tls.provider "existing" }}
          configMap: {name: {{ include "pillion.name" . }}-broker-ca}
          {{- else }}
          secret:
            secretName: {{ include "pillion.tlsSecret" (list . "broker") }}
            items: [{key: ca.crt, path: ca.crt}]
          {{- end }}
          {{- end }}
---
# The login API.
apiVersion: v1
kind: Service
metadata:
  {{- include "pillion.metadata" $component | nindent 2 }}
spec:
  selector:
    {{- include "pillion.selector" $component | nindent 4 }}
  ports:
    - {name: http, port: 7413, targetPort: http}
---
{{ include "pillion.disruptionBudget" $component }}
