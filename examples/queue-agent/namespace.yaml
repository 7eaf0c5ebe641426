apiVersion: v1
kind: Namespace
metadata:
  name: queue-agent
  labels:
    pillion.dev/inject: enabled
