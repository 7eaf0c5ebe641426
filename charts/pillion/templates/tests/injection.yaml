{{- $namespace := .Values.test.namespace | default (first .Values.namespaces) }}
{{- if not $namespace }}
{{- /* The release's own namespace is never injected. */}}
{{- $namespace = print (include "pillion.name" .) "-test" }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $namespace }}
  labels:
    pillion.dev/inject: opt-in
    pod-security.kubernetes.io/enforce: restricted
  annotations:
    helm.sh/hook: test
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
---
{{- end }}
apiVersion: v1
kind: Pod
metadata:
  name: {{ include "pillion.name" . }}-test
  namespace: {{ quote $namespace }}
  labels:
    pillion.dev/inject: enabled
  annotations:
    pillion.dev/servers: ""
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  restartPolicy: Never
  activeDeadlineSeconds: 240
  automountServiceAccountToken: false
  nodeSelector: {kubernetes.io/os: linux}
  containers:
    - name: agent
      image: {{ include "pillion.image" (list . .Values.runtime.image) | quote }}
      imagePullPolicy: {{ .Values.runtime.image.pullPolicy }}
      resources: {{ include "pillion.resources" .Values.runtime.resources }}
      terminationMessagePolicy: FallbackToLogsOnError
      securityContext:
        {{- include "pillion.securityContext" . | nindent 8 }}
      command:
        - python
        - -c
        - |
          import json, os, sys, time, urllib.request

          url = os.environ.get("AGENT_MCP_URL") or sys.exit("The webhook did not inject this pod.")
          for _ in range(240):
              with urllib.request.urlopen(url.removesuffix("/mcp") + "/status") as reply:
                  if json.load(reply)["config"]["revision"]:
                      print("The pod has its sidecar, and the sidecar has its config.")
                      sys.exit()
              time.sleep(0.5)
          sys.exit("The sidecar runs, but the controller rendered no config for it.")
