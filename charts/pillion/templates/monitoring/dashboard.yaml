{{- if .Values.monitoring.dashboard }}
{{- $own := dict "labels" (deepCopy .Values.monitoring.dashboardLabels) "namespace" (.Values.monitoring.dashboardNamespace | default .Release.Namespace) }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- merge $own (include "pillion.metadata" (list . "dashboard") | fromYaml) | toYaml | nindent 2 }}
data:
  pillion.json: |
    {{- .Files.Get "dashboard.json" | nindent 4 }}
{{- end }}
