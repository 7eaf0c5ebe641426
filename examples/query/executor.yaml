# Runs the namespace's Queries. It needs no variable, no Secret and no right in the cluster.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: executor
  namespace: query
spec:
  replicas: 1
  selector:
    matchLabels: {app: executor}
  template:
    metadata:
      labels: {app: executor}
      annotations:
        pillion.dev/agents: "*"
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 305
      containers:
        - name: agent
          image: localhost/pillion-runtime:0.1.0
          args: [agent, --queries]
          env:
            # A rollout lets running Queries finish, because one that has written cannot start over.
            - {name: AGENT_DRAIN_SECONDS, value: "300"}
          ports:
            - {name: health, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
          resources:
            requests: {cpu: 100m, memory: 192Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
