{{- define "pillion.settings" }}
{{- $runtime := .Values.runtime }}
{{- $settings := pick $runtime "port" "adminPort" "logLevel" "maxNameLength" }}
{{- with $runtime.meshProxies }}{{ $_ := set $settings "meshProxies" . }}{{ end }}
{{- if .Values.broker.enabled }}
{{- $_ := set $settings "broker" (dict "url" (print "https://" (include "pillion.host" (list . "broker")))) }}
{{- end }}
{{- $pullSecrets := list }}
{{- range $runtime.image.pullSecrets }}{{ $pullSecrets = append $pullSecrets (dict "name" .) }}{{ end }}
{{- merge $settings (dict
  "image" (include "pillion.image" (list . $runtime.image))
  "imagePullPolicy" $runtime.image.pullPolicy
  "imagePullSecrets" $pullSecrets
  "trustedRepositories" (prepend $runtime.trustedRepositories $runtime.image.repository)
  "resources" (include "pillion.resources" $runtime.resources | fromJson)
  "env" (include "pillion.env" $runtime.env | fromJsonArray)
  "runner" (include "pillion.runner" . | fromJson)
) | toPrettyJson }}
{{- end -}}

apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "pillion.metadata" (list . "webhook") | nindent 2 }}
data:
  settings.json: |
    {{- include "pillion.settings" . | nindent 4 }}
