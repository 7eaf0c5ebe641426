apiVersion: v1
kind: Pod
metadata:
  generateName: writer-
spec:
  containers:
    - name: agent
      image: agent:1
