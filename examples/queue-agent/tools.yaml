# A sample MCP server that demands a made-up key, which the agent never sees.
apiVersion: v1
kind: Secret
metadata:
  name: docs
  namespace: queue-agent
stringData:
  api-key: example-key
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: docs
  namespace: queue-agent
spec:
  selector:
    matchLabels: {app: docs}
  template:
    metadata:
      labels:
        app: docs
        pillion.dev/inject: disabled # Every injected pod can use the namespace's tools.
    spec:
      containers:
        - name: server
          image: localhost/pillion-runtime:0.1.0
          command: [python, -m, pillion_runtime.samples, --name=docs, --host=0.0.0.0]
          env:
            - name: SAMPLE_API_KEY
              valueFrom:
                secretKeyRef: {name: docs, key: api-key}
          readinessProbe:
            tcpSocket: {port: 8000}
            periodSeconds: 1
---
apiVersion: v1
kind: Service
metadata:
  name: docs
  namespace: queue-agent
spec:
  selector: {app: docs}
  ports:
    - {name: http, port: 8000}
---
apiVersion: ark.mckinsey.com/v1alpha1
kind: MCPServer
metadata:
  name: docs
  namespace: queue-agent
spec:
  address:
    valueFrom:
      serviceRef: {name: docs, port: http, path: mcp}
  headers:
    - name: X-Api-Key
      value:
        valueFrom:
          secretKeyRef: {name: docs, key: api-key}
