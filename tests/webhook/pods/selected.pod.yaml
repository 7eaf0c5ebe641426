apiVersion: v1
kind: Pod
metadata:
  name: selected
  labels:
    app: writer
  annotations:
    pillion.dev/servers: github, docs
    pillion.dev/agent: writer
    pillion.dev/containers: agent
    pillion.dev/wait-for: github
    pillion.dev/proxy-port: "9100"
    pillion.dev/proxy-admin-port: "9101"
    pillion.dev/proxy-log-level: debug
    pillion.dev/proxy-max-name-length: "64"
    pillion.dev/proxy-cpu-request: 50m
    pillion.dev/proxy-cpu-limit: "2"
    pillion.dev/proxy-memory-request: 96Mi
    pillion.dev/proxy-memory-limit: 512Mi
spec:
  imagePullSecrets:
    - name: own-registry
  volumes:
    - name: cache
      emptyDir: {}
  containers:
    - name: logs
      image: shipper:1
    - name: agent
      image: agent:1
      env:
        - name: TOOLS
          value: $(AGENT_MCP_URL)
