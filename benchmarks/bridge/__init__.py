"""The bridge beside supergateway and mcp-proxy, each in front of the same published server."""
