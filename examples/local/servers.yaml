apiVersion: ark.mckinsey.com/v1alpha1
kind: MCPServer
metadata:
  name: docs
spec:
  address:
    value: http://127.0.0.1:8000/mcp
  headers:
    - name: X-Api-Key
      value:
        valueFrom:
          secretKeyRef: {name: docs, key: api-key}
---
apiVersion: v1
kind: Secret
metadata:
  name: docs
stringData:
  api-key: example-key
