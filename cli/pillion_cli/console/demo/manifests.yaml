# The resources of `pillion demo --console`, which fills in the sample servers' addresses and key.
# Some are flawed on purpose, so that there is something to find.
apiVersion: v1
kind: Secret
metadata: {name: docs}
stringData: {api-key: "$key"}
---
apiVersion: ark.mckinsey.com/v1alpha1
kind: MCPServer
metadata: {name: docs}
spec:
  description: Wants an API key, which only the proxy has. Each new note needs approval.
  address: {value: "$docs/mcp"}
  headers:
    - name: X-Api-Key
      value: {valueFrom: {secretKeyRef: {name: docs, key: api-key}}}
  toolCallTimeout: 2s
  pillion:
    tools:
      rules:
        - tools: [add_note]
          require: '!args.text.contains("password")'
          message: Notes must not hold passwords.
      approval:
        - tools: [add_note]
          timeout: 1h
---
apiVersion: ark.mckinsey.com/v1alpha1
kind: MCPServer
metadata: {name: tickets}
spec:
  description: Speaks the older HTTP+SSE, and fails every third call.
  address: {value: "$tickets/sse"}
  transport: sse
  pillion:
    tools:
      deny: [wait]
---
apiVersion: ark.mckinsey.com/v1alpha1
kind: MCPServer
metadata: {name: wiki}
spec:
  description: Is pinned, and has changed a tool since it was approved.
  address: {value: "$wiki/mcp"}
  pillion:
    tools:
      pin: true
---
apiVersion: ark.mckinsey.com/v1alpha1
kind: MCPServer
metadata: {name: calendar}
spec:
  description: Answers 401, as nobody has logged in.
  address: {value: "$calendar/mcp"}
---
apiVersion: ark.mckinsey.com/v1alpha1
kind: MCPServer
metadata: {name: billing}
spec:
  description: Is not running.
  address: {value: "$billing/mcp"}
---
apiVersion: ark.mckinsey.com/v1alpha1
kind: Agent
metadata: {name: researcher}
spec:
  description: Looks things up, and writes nothing.
  prompt: You answer questions from the docs, the wiki and the tickets.
  pillion:
    tools:
      allow: [docs__search, docs__wait, tickets__search, wiki__search]
---
apiVersion: ark.mckinsey.com/v1alpha1
kind: Agent
metadata: {name: writer}
spec:
  description: Keeps the release notes.
  prompt: You write release notes.
  pillion:
    tools:
      allow: ["docs__*", "calendar__*"]
      deny: [docs__wait]
---
apiVersion: ark.mckinsey.com/v1alpha1
kind: Query
metadata: {name: find-release-notes}
spec:
  target: {type: tool, name: docs-search}
  input: '{"query": "release notes"}'
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: reporter
  # This belongs on the pod template.
  annotations: {pillion.dev/agent: researcher}
spec:
  selector: {matchLabels: {app: reporter}}
  template:
    metadata: {labels: {app: reporter}}
    spec:
      containers: [{name: agent, image: your-agent}]
---
# On a cluster, this is what would run the Query.
apiVersion: apps/v1
kind: Deployment
metadata: {name: executor}
spec:
  selector: {matchLabels: {app: executor}}
  template:
    metadata:
      labels: {app: executor}
      annotations: {pillion.dev/agents: "*"}
    spec:
      containers:
        - name: agent
          image: your-agent
          securityContext: {capabilities: {drop: [ALL]}}
