"""What each MCP method means, whichever route and era its request came in."""
