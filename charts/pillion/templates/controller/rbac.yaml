{{- $name := include "pillion.name" . }}
{{- $component := list . "controller" }}
{{- $account := list (dict "kind" "ServiceAccount" "name" (print $name "-controller") "namespace" .Release.Namespace) -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "pillion.metadata" $component | nindent 2 }}

{{- /* A Role in each listed namespace, or else one ClusterRole. */}}
{{- range $namespace := .Values.namespaces | default (list "") }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
{{- $metadata := dict "name" (print $name "-controller") "labels" (include "pillion.labels" $component | fromYaml) }}
{{- with $namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [get{{ if not $namespace }}, list, watch{{ end }}]}
  # Reads credentials. Writes the rendered config, OAuth tokens and stdio servers' settings.
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, update, patch, delete]}
  # Writes the approved definitions of pinned tools, and for the broker what pods can select.
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, update]}
  - {apiGroups: [""], resources: [services], verbs: [get, list, watch]}
  {{- if $.Values.runner.services }}
  # Runs stdio servers. run-policy.yaml limits where, and to what, these writes apply.
  - {apiGroups: [""], resources: [services], verbs: [create, update, delete]}
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch, create, update, delete]}
  {{- end }}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  # A changed annotation makes the kubelet update the config at once. This cannot alter a pod's spec.
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  # Writes the login annotations.
  - {apiGroups: [ark.mckinsey.com], resources: [mcpservers], verbs: [get, list, watch, patch]}
  - {apiGroups: [ark.mckinsey.com], resources: [agents, models], verbs: [list, watch]}
  - {apiGroups: [ark.mckinsey.com], resources: [tools], verbs: [list, watch, create, patch, delete]}
  # Deletes a Query when its ttl is over.
  - {apiGroups: [ark.mckinsey.com], resources: [queries], verbs: [get, list, watch, delete]}
  - {apiGroups: [ark.mckinsey.com], resources: [mcpservers/status, agents/status, models/status, queries/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $metadata.name }}}
subjects: {{ toJson $account }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "pillion.metadata" (append $component "lease") | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [pillion-controller], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "pillion.metadata" (append $component "lease") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-lease}
subjects: {{ toJson $account }}
