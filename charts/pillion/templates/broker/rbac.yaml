{{- if .Values.broker.enabled }}
{{- $name := include "pillion.name" . }}
{{- $component := list . "broker" }}
{{- $labels := include "pillion.labels" $component | fromYaml }}
{{- $account := list (dict "kind" "ServiceAccount" "name" (print $name "-broker") "namespace" .Release.Namespace) -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "pillion.metadata" $component | nindent 2 }}

{{- /* A Role in each listed namespace, or else one ClusterRole. */}}
{{- range $namespace := .Values.namespaces | default (list "") }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
{{- $metadata := dict "name" (print $name "-broker") "labels" $labels }}
{{- with $namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules:
  # A decision is in the spec, which the broker cannot change, so it cannot approve a call itself.
  - {apiGroups: [pillion.dev], resources: [toolapprovals], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [pillion.dev], resources: [toolapprovals/status], verbs: [patch]}
  # What the controller resolved is sealed for the sidecars, so handing it out takes no Secret.
  - {apiGroups: [ark.mckinsey.com], resources: [queries], verbs: [get, list, watch]}
  - {apiGroups: [ark.mckinsey.com], resources: [queries/status], verbs: [patch]}
  # Whether a calling pod still runs, and which servers it selects.
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [pillion-selections], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  {{- if $.Values.broker.userIssuers }}
  # The controller writes it, with what the broker needs of the servers that take users' tokens.
  - {apiGroups: [""], resources: [secrets], resourceNames: [pillion-broker-servers], verbs: [list, watch]}
  {{- end }}
  {{- if $.Values.broker.loginURL }}
  - {apiGroups: [pillion.dev], resources: [userlogins], verbs: [get, list, watch, create, update, delete]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $metadata.name }}}
subjects: {{ toJson $account }}
{{- end }}
---
# A TokenReview has no namespace, so no Role can allow one.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $name }}-broker-tokens, labels: {{ toJson $labels }}}
rules:
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $name }}-broker-tokens, labels: {{ toJson $labels }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-broker-tokens}
subjects: {{ toJson $account }}
---
# For the people who decide. It is not aggregated into `edit`, which agents are often given.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $name }}-approver, labels: {{ toJson $labels }}}
rules:
  - {apiGroups: [pillion.dev], resources: [toolapprovals], verbs: [get, list, watch, patch]}
{{- end }}
