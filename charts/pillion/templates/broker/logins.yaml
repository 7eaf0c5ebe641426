{{- if and .Values.broker.enabled .Values.broker.loginURL }}
{{- $name := include "pillion.name" . }}
{{- $component := list . "broker" -}}
# The pages that users' browsers reach. The sidecars' API is on another port and another Service.
apiVersion: v1
kind: Service
metadata:
  {{- include "pillion.metadata" (append $component "broker-login") | nindent 2 }}
spec:
  selector:
    {{- include "pillion.selector" $component | nindent 4 }}
  ports:
    - {name: http, port: 80, targetPort: login}
---
# The broker puts its key for users' tokens in here. The chart sets no data, so that no upgrade and
# no new rendering replaces the key.
apiVersion: v1
kind: Secret
metadata:
  {{- include "pillion.metadata" (append $component "broker-key") | nindent 2 }}
type: Opaque
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "pillion.metadata" (append $component "broker-key") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ $name }}-broker-key], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "pillion.metadata" (append $component "broker-key") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-broker-key}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}-broker, namespace: {{ .Release.Namespace }}}
---
# For `pillion auth users` and `pillion auth logout --user`. A namespace's admins have it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-user-logins
  labels:
    {{- include "pillion.labels" $component | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - {apiGroups: [pillion.dev], resources: [userlogins], verbs: [get, list, watch, patch, delete]}
  - {apiGroups: [ark.mckinsey.com], resources: [mcpservers], verbs: [get]}
{{- end }}
