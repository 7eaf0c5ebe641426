image: registry.example/tools/pillion-runtime:1.2.3
imagePullSecrets:
  - name: tools-registry
env:
  - name: ARK_MCP_TOOL_CALL_MAX_ATTEMPTS
    value: "5"
