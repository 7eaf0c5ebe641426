"""Sample MCP servers on the official SDK, for the demo, the examples and the tests."""
