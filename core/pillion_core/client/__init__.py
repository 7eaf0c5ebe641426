"""Speaking MCP to a server. The proxy, the agent and the controller's probes all use it."""
