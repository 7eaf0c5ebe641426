apiVersion: v1
kind: Pod
metadata:
  name: meshed
spec:
  securityContext:
    runAsUser: 0
  initContainers:
    - name: istio-init
      image: istio:1
    - name: istio-proxy
      image: istio:1
      restartPolicy: Always
    - name: prepare
      image: agent:1
  containers:
    - name: agent
      image: agent:1
