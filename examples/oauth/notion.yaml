# A remote server that wants a login. Its provider registers the client by itself.
apiVersion: v1
kind: Namespace
metadata:
  name: research
  labels:
    pillion.dev/inject: enabled
---
apiVersion: ark.mckinsey.com/v1alpha1
kind: MCPServer
metadata:
  name: notion
  namespace: research
spec:
  address:
    value: https://mcp.notion.com/mcp
  authorization:
    tokenSecretRef:
      name: notion-oauth # The login creates it.
