# A namespace, a sample MCP server, its MCPServer and an agent. See README.md beside this file.
apiVersion: v1
kind: Namespace
metadata:
  name: quickstart
  labels:
    pillion.dev/inject: enabled
---
# The sample server demands this made-up key. The agent never sees it.
apiVersion: v1
kind: Secret
metadata:
  name: docs
  namespace: quickstart
stringData:
  api-key: quickstart-key
---
apiVersion: v1
kind: Pod
metadata:
  name: docs
  namespace: quickstart
  labels:
    app: docs
    pillion.dev/inject: disabled # A server has no use for the namespace's tools.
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
  namespace: quickstart
spec:
  selector: {app: docs}
  ports:
    - {name: http, port: 8000}
---
apiVersion: ark.mckinsey.com/v1alpha1
kind: MCPServer
metadata:
  name: docs
  namespace: quickstart
spec:
  address:
    valueFrom:
      serviceRef: {name: docs, port: http, path: mcp}
  headers:
    - name: X-Api-Key
      value:
        valueFrom:
          secretKeyRef: {name: docs, key: api-key}
---
# An ordinary MCP client, with no Pillion library.
apiVersion: batch/v1
kind: Job
metadata:
  name: agent
  namespace: quickstart
spec:
  template:
    metadata:
      annotations:
        pillion.dev/wait-for: docs # The server is starting at the same moment.
    spec:
      restartPolicy: Never
      containers:
        - name: agent
          image: localhost/pillion-runtime:0.1.0
          command:
            - python
            - -c
            - |
              import asyncio, os
              from mcp import Client

              async def main():
                  async with Client(os.environ["AGENT_MCP_URL"]) as client:
                      listed = await client.list_tools()
                      print("tools:", *sorted(tool.name for tool in listed.tools))
                      result = await client.call_tool("docs__search", {"query": "sidecars"})
                      print("answer:", result.content[0].text)

              asyncio.run(main())
