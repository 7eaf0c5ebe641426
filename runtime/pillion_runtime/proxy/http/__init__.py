"""Serving HTTP within bounds, with no knowledge of MCP servers."""
