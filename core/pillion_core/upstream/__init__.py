"""The MCP client that the proxy calls with and the controller probes with."""
