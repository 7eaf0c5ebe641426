# For a provider without dynamic registration. Register a client there with the redirect URI
# http://127.0.0.1:7414/api/v1/mcp/auth/callback, and fill in its ID and secret.
apiVersion: v1
kind: Secret
metadata:
  name: tracker-oauth
  namespace: research
  labels:
    pillion.dev/token-secret: "true" # Lets the controller add the tokens.
stringData:
  client_id: CLIENT_ID
  client_secret: CLIENT_SECRET # Leave it out for a public client.
---
apiVersion: ark.mckinsey.com/v1alpha1
kind: MCPServer
metadata:
  name: tracker
  namespace: research
spec:
  address:
    value: https://tracker.example.com/mcp
  authorization:
    tokenSecretRef:
      name: tracker-oauth
  pillion:
    oauth:
      scopes: [issues.read, offline_access]
