"""The sidecar: serves MCP on loopback and relays it to the configured servers."""
