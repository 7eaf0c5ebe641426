apiVersion: v1
kind: Pod
metadata:
  name: adopted
spec:
  containers:
    - name: agent
      image: agent:1
      env:
        - name: HTTP_PROXY
          value: http://egress.test:3128
        - name: NO_PROXY
          value: .svc
        - name: AGENT_MCP_SERVERS
          value: '[{"name": "web-search", "url": "https://search.test/sse"}]'
