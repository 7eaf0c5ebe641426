# Two things for the Agent to call: a sample MCP server that demands a made-up key, and a web server.
apiVersion: v1
kind: Secret
metadata:
  name: docs
  namespace: query
stringData:
  api-key: example-key
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: owners
  namespace: query
data:
  sidecars: The platform team looks after sidecars.
  webhooks: The security team looks after webhooks.
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: samples
  namespace: query
spec:
  selector:
    matchLabels: {app: samples}
  template:
    metadata:
      labels:
        app: samples
        pillion.dev/inject: disabled # Every injected pod can use the namespace's tools.
    spec:
      containers:
        - name: docs
          image: localhost/pillion-runtime:0.1.0
          command: [python, -m, pillion_runtime.samples, --name=docs, --host=0.0.0.0]
          env:
            - name: SAMPLE_API_KEY
              valueFrom:
                secretKeyRef: {name: docs, key: api-key}
          readinessProbe:
            tcpSocket: {port: 8000}
            periodSeconds: 1
        - name: owners
          image: localhost/pillion-runtime:0.1.0
          command: [python, -m, http.server, "8001", --directory=/owners]
          volumeMounts:
            - {name: owners, mountPath: /owners}
          readinessProbe:
            tcpSocket: {port: 8001}
            periodSeconds: 1
      terminationGracePeriodSeconds: 1
      volumes:
        - name: owners
          configMap: {name: owners}
---
apiVersion: v1
kind: Service
metadata:
  name: samples
  namespace: query
spec:
  selector: {app: samples}
  ports:
    - {name: docs, port: 8000}
    - {name: owners, port: 8001}
