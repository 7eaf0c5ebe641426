"""From an MCP client's config, or a registry's server.json, to MCPServers. Nothing is run here."""
