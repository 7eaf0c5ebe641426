apiVersion: v1
kind: Pod
metadata:
  name: running
  annotations:
    pillion.dev/run: files
    pillion.dev/run-volumes: work
spec:
  containers:
    - name: agent
      image: agent:1
      volumeMounts:
        - {name: work, mountPath: /work}
  volumes:
    - {name: work, emptyDir: {}}
