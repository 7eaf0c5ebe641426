{{- if .Values.broker.enabled }}
{{- $component := list . "broker" }}
{{- $notify := .Values.broker.notify }}
{{- $loginURL := .Values.broker.loginURL }}
{{- $issuers := list }}
{{- $clientSecrets := list }}
{{- $canSignIn := false }}
{{- range $index, $entry := .Values.broker.userIssuers }}
{{- $issuer := omit $entry "clientSecretRef" }}
{{- with $entry.clientSecretRef }}
{{- $_ := set $issuer "clientSecretFile" (printf "/etc/pillion/clients/%d" $index) }}
{{- $items := list (dict "key" (.key | default "client_secret") "path" (toString $index)) }}
{{- /* Users are verified without it, and each sign-in that fails says why. */}}
{{- $clientSecrets = append $clientSecrets (dict "secret" (dict "name" .name "items" $items "optional" true)) }}
{{- end }}
{{- $issuers = append $issuers $issuer }}
{{- $canSignIn = or $canSignIn $entry.clientID }}
{{- end }}
{{- if and $loginURL (not $canSignIn) }}
{{- fail "broker.loginURL needs an entry with a clientID in broker.userIssuers, at which users sign in" }}
{{- end -}}
{{ include "pillion.deployment" $component }}
      containers:
        - {{ include "pillion.container" $component | indent 10 | trim }}
          args:
            - broker
            - --port=8443
            - --metrics-port=8080
            - --tls-cert=/etc/pillion/tls/tls.crt
            - --tls-key=/etc/pillion/tls/tls.key
            - --drain-seconds=5
            - --max-open={{ .Values.broker.maxOpenPerPod }}
            - --retention={{ .Values.broker.retentionHours }}h
            - --log-level={{ .Values.broker.logLevel }}
            {{- range .Values.namespaces }}
            - --namespace={{ . }}
            {{- end }}
            {{- if $notify.secretName }}
            - --notify-url-file=/etc/pillion/notify/url
            {{- if $notify.arguments }}
            - --notify-arguments
            {{- end }}
            {{- end }}
            {{- with $issuers }}
            - {{ toJson . | print "--user-issuers=" | toJson }}
            {{- end }}
            {{- with $loginURL }}
            - {{ print "--login-url=" . | toJson }}
            - --login-port=8081
            - --key-secret={{ $.Release.Namespace }}/{{ include "pillion.name" $ }}-broker-key
            {{- end }}
          env: {{ include "pillion.env" .Values.broker.env }}
          ports:
            - {name: https, containerPort: 8443}
            - {name: metrics, containerPort: 8080}
            {{- if $loginURL }}
            - {name: login, containerPort: 8081}
            {{- end }}
          {{- include "pillion.probes" (list "https" "HTTPS" "/readyz") | nindent 10 }}
          volumeMounts:
            - {name: tls, mountPath: /etc/pillion/tls, readOnly: true}
            {{- if $notify.secretName }}
            - {name: notify, mountPath: /etc/pillion/notify, readOnly: true}
            {{- end }}
            {{- if $clientSecrets }}
            - {name: clients, mountPath: /etc/pillion/clients, readOnly: true}
            {{- end }}
      volumes:
        {{- with $clientSecrets }}
        - name: clients
          projected: {sources: {{ toJson . }}}
        {{- end }}
        - name: tls
          secret: {secretName: {{ include "pillion.tlsSecret" $component | quote }}}
        {{- if $notify.secretName }}
        - name: notify
          secret:
            secretName: {{ quote $notify.secretName }}
            items: [{key: {{ quote $notify.key }}, path: url}]
            # Approvals go on without it, and each notification that fails says why.
            optional: true
        {{- end }}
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
{{ include "pillion.disruptionBudget" $component }}
{{- if eq .Values.tls.provider "existing" }}
---
# The controller passes this on to the sidecars. The other providers have it in the broker's Secret.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "pillion.metadata" (append $component "broker-ca") | nindent 2 }}
data:
  ca.crt: {{ toJson .Values.tls.existing.caBundle }}
{{- end }}
{{- end }}
