apiVersion: ark.mckinsey.com/v1alpha1
kind: Query
metadata:
  name: first
  namespace: query
spec:
  target: {type: agent, name: researcher}
  input: What do the docs say about {{.topic}}?
  parameters:
    - {name: topic, value: sidecars}
    - {name: language, value: English}
