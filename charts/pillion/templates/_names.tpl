{{/* Short enough for the longest suffix. */}}
{{- define "pillion.name" -}}
{{ ternary .Release.Name (print .Release.Name "-pillion") (contains "pillion" .Release.Name) | trunc 48 | trimSuffix "-" }}
{{- end }}

{{/* These two take (list $ COMPONENT). */}}
{{- define "pillion.selector" -}}
app.kubernetes.io/name: pillion
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "pillion.labels" -}}
{{ include "pillion.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{/* A namespaced object's metadata, from (list $ COMPONENT [SUFFIX]). SUFFIX defaults to COMPONENT. */}}
{{- define "pillion.metadata" -}}
{{- $root := first . -}}
name: {{ include "pillion.name" $root }}-{{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "pillion.labels" (slice . 0 2) | nindent 2 }}
{{- end }}

{{/* From (list $ IMAGE). */}}
{{- define "pillion.image" -}}
{{ (last .).repository }}:{{ (last .).tag | default (first .).Chart.AppVersion }}
{{- end }}

{{/* A JSON list. Injecting these could keep the webhook itself from starting. */}}
{{- define "pillion.excludedNamespaces" -}}
{{ concat (list .Release.Namespace "kube-system" "cert-manager") .Values.excludedNamespaces | uniq | toJson }}
{{- end }}

{{- define "pillion.webhookHost" -}}
{{ include "pillion.name" . }}-webhook.{{ .Release.Namespace }}.svc
{{- end }}

{{/* Each provider has its own, so that none overwrites another's. */}}
{{- define "pillion.tlsSecret" -}}
{{- if eq .Values.tls.provider "existing" }}{{ .Values.tls.existing.secretName }}
{{- else }}{{ include "pillion.name" . }}-{{ ternary "webhook-cert" "webhook-tls" (eq .Values.tls.provider "cert-manager") }}
{{- end }}
{{- end }}
