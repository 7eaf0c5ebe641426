apiVersion: v1
kind: Namespace
metadata:
  name: query
  labels:
    pillion.dev/inject: enabled
