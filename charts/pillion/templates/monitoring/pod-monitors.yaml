{{- if .Values.monitoring.podMonitor }}
{{- $ports := dict "webhook" "metrics" "controller" "http" "proxy" "pillion-admin" }}
{{- if .Values.broker.enabled }}{{ $_ := set $ports "broker" "metrics" }}{{ end }}
{{- range $component, $port := $ports }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- merge (include "pillion.metadata" (list $ $component) | fromYaml) (dict "labels" $.Values.monitoring.labels) | toYaml | nindent 2 }}
spec:
  {{- if eq $component "proxy" }}
  namespaceSelector: {{ ternary (dict "any" true) (dict "matchNames" $.Values.namespaces) (empty $.Values.namespaces) | toJson }}
  selector:
    matchLabels: {pillion.dev/injected: "true"}
  {{- else }}
  selector:
    matchLabels:
      {{- include "pillion.selector" (list $ $component) | nindent 6 }}
  {{- end }}
  podMetricsEndpoints:
    - port: {{ $port }}
      path: /metrics
{{- end }}
{{- end }}
