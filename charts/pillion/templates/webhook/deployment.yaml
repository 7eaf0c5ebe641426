{{- $component := list . "webhook" -}}
{{ include "pillion.deployment" $component }}
      automountServiceAccountToken: false
      containers:
        - {{ include "pillion.container" $component | indent 10 | trim }}
          args:
            - webhook
            - --port=8443
            - --metrics-port=8080
            - --tls-cert=/etc/pillion/tls/tls.crt
            - --tls-key=/etc/pillion/tls/tls.key
            - --settings=/etc/pillion/settings/settings.json
            - --drain-seconds=5
            - --log-level={{ .Values.webhook.logLevel }}
          env: {{ include "pillion.env" .Values.webhook.env }}
          ports:
            - {name: https, containerPort: 8443}
            - {name: metrics, containerPort: 8080}
          {{- include "pillion.probes" (list "https" "HTTPS" "/healthz") | nindent 10 }}
          volumeMounts:
            - {name: tls, mountPath: /etc/pillion/tls, readOnly: true}
            - {name: settings, mountPath: /etc/pillion/settings, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: {{ include "pillion.tlsSecret" $component | quote }}}
        - name: settings
          configMap: {name: {{ include "pillion.name" . }}-webhook}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "pillion.metadata" $component | nindent 2 }}
spec:
  selector:
    {{- include "pillion.selector" $component | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "pillion.metadata" $component | nindent 2 }}
automountServiceAccountToken: false
---
{{ include "pillion.disruptionBudget" $component }}
