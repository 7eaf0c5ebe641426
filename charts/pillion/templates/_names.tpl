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

{{/* The components that serve TLS, as a JSON list. */}}
{{- define "pillion.tlsComponents" -}}
{{ ternary (list "webhook" "broker") (list "webhook") .Values.broker.enabled | toJson }}
{{- end }}

{{/* The name in a component's certificate, from (list $ COMPONENT). */}}
{{- define "pillion.host" -}}
{{ include "pillion.name" (first .) }}-{{ last . }}.{{ (first .).Release.Namespace }}.svc
{{- end }}

{{/* From (list $ COMPONENT). Each provider has its own, so that none overwrites another's. */}}
{{- define "pillion.tlsSecret" -}}
{{- $tls := (first .).Values.tls }}
{{- if eq $tls.provider "existing" }}{{ get $tls.existing (ternary "secretName" "brokerSecretName" (eq (last .) "webhook")) }}
{{- else }}{{ include "pillion.name" (first .) }}-{{ last . }}-{{ ternary "cert" "tls" (eq $tls.provider "cert-manager") }}
{{- end }}
{{- end }}
