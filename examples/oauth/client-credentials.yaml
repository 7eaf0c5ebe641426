# A machine's identity, with no login. Fill in the client's ID and secret.
apiVersion: v1
kind: Secret
metadata:
  name: billing-client
  namespace: research
stringData:
  secret: CLIENT_SECRET
---
apiVersion: ark.mckinsey.com/v1alpha1
kind: MCPServer
metadata:
  name: billing
  namespace: research
spec:
  address:
    value: https://billing.example.com/mcp
  authorization:
    tokenSecretRef:
      name: billing-oauth # The controller creates it.
    clientCredentials:
      clientID: CLIENT_ID
      scopes: [invoices.read]
  pillion:
    oauth:
      clientSecretRef: {name: billing-client, key: secret}
