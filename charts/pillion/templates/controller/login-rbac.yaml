{{- with .Values.oauth.loginGroups }}
{{- $name := include "pillion.name" $ -}}
# `pillion auth` reaches the login API through the API server. The login API then checks that the
# caller may patch the MCPServer.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "pillion.metadata" (list $ "controller" "login") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [services/proxy]
    resourceNames: ["{{ $name }}-controller:http"]
    verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "pillion.metadata" (list $ "controller" "login") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-login}
subjects:
  {{- range . }}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ quote . }}}
  {{- end }}
{{- end }}
