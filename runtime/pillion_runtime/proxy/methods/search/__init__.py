"""Tool search: two tools of the proxy's own that stand in for a long list."""
