apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: redis
  namespace: queue-agent
spec:
  serviceName: redis
  selector:
    matchLabels: {app: redis}
  template:
    metadata:
      labels:
        app: redis
        pillion.dev/inject: disabled # Every injected pod can use the namespace's tools.
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 999, fsGroup: 999}
      containers:
        - name: redis
          image: redis:7.4
          # A task is as durable as Redis's data.
          args: [redis-server, --appendonly, "yes", --appendfsync, always]
          readinessProbe:
            exec:
              command: [redis-cli, ping]
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: redis
  namespace: queue-agent
spec:
  selector: {app: redis}
  ports:
    - {name: redis, port: 6379}
