{{- if .Values.monitoring.alerts }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- merge (include "pillion.metadata" (list . "alerts") | fromYaml) (dict "labels" .Values.monitoring.labels) | toYaml | nindent 2 }}
spec:
  {{- .Files.Get "alerts.yaml" | nindent 2 }}
  {{- if .Values.broker.enabled }}
  {{- (.Files.Get "broker-alerts.yaml" | fromYaml).groups | toYaml | nindent 4 }}
  {{- end }}
{{- end }}
