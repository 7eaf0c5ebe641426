"""The bridge: serves a stdio MCP server over Streamable HTTP."""
