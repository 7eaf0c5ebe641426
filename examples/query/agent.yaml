apiVersion: ark.mckinsey.com/v1alpha1
kind: Model
metadata:
  name: default
  namespace: query
spec:
  provider: anthropic
  model:
    value: claude-sonnet-5-6
  config:
    anthropic:
      baseUrl:
        value: https://api.anthropic.com
      apiKey:
        valueFrom:
          secretKeyRef: {name: model, key: api-key}
---
apiVersion: ark.mckinsey.com/v1alpha1
kind: MCPServer
metadata:
  name: docs
  namespace: query
spec:
  address:
    valueFrom:
      serviceRef: {name: samples, port: docs, path: mcp}
  headers:
    - name: X-Api-Key
      value:
        valueFrom:
          secretKeyRef: {name: docs, key: api-key}
---
apiVersion: ark.mckinsey.com/v1alpha1
kind: Tool
metadata:
  name: find-owner
  namespace: query
spec:
  type: http
  description: Says which team looks after a topic.
  inputSchema:
    type: object
    properties:
      topic: {type: string, enum: [sidecars, webhooks]}
    required: [topic]
  http:
    url: http://samples.query.svc:8001/{topic}
---
apiVersion: ark.mckinsey.com/v1alpha1
kind: Agent
metadata:
  name: researcher
  namespace: query
spec:
  modelRef:
    name: default
  prompt: Answer in {{.language}}. Search the documentation first, and name the team to ask.
  parameters:
    - name: language
      valueFrom:
        queryParameterRef: {name: language}
  tools:
    - {type: mcp, name: docs-search} # The controller makes this Tool from the server's list.
    - {type: http, name: find-owner}
