apiVersion: apps/v1
kind: Deployment
metadata:
  name: researcher
  namespace: queue-agent
spec:
  replicas: 2
  selector:
    matchLabels: {app: researcher}
  template:
    metadata:
      labels: {app: researcher}
      annotations:
        pillion.dev/wait-for: docs # Take no task before this server's tools are there.
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 305
      containers:
        - name: agent
          image: localhost/pillion-runtime:0.1.0
          args: [agent]
          envFrom:
            # AGENT_MODEL, and the provider's key or address. See README.md.
            - secretRef: {name: model}
          env:
            - name: AGENT_SYSTEM_PROMPT
              value: Answer from the documentation. Search it first, and say when it has no answer.
            - {name: TASK_QUEUE_URL, value: "redis:6379"}
            - {name: TASK_QUEUE_STREAM, value: research}
            # A rollout lets running tasks finish, because one that has written cannot start over.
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
