{{- with .Values.networkPolicy }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "pillion.metadata" (list $ "webhook") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "pillion.selector" (list $ "webhook") | nindent 6 }}
  # The webhook calls nothing.
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: https}]
      {{- with .apiServerFrom }}
      from: {{ toJson . }}
      {{- end }}
    - ports: [{port: metrics}]
      {{- with .metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "pillion.metadata" (list $ "controller") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "pillion.selector" (list $ "controller") | nindent 6 }}
  # The controller must reach every MCP server, wherever it is.
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: http}]
      {{- if .apiServerFrom }}
      from: {{ concat .apiServerFrom .metricsFrom .callbackFrom | toJson }}
      {{- end }}
{{- if $.Values.broker.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "pillion.metadata" (list $ "broker") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "pillion.selector" (list $ "broker") | nindent 6 }}
  # The broker must reach the API server, the notification webhook and providers, wherever they are.
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: https}]
      from:
        - namespaceSelector: {}
          podSelector:
            matchLabels: {pillion.dev/injected: "true"}
    {{- if $.Values.broker.loginURL }}
    - ports: [{port: login}]
      {{- with .loginFrom }}
      from: {{ toJson . }}
      {{- end }}
    {{- end }}
    - ports: [{port: metrics}]
      {{- with .metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
{{- end }}
{{- end }}
{{- end }}
