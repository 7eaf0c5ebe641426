"""What the components share: the config format, names, the MCP wire format and its client."""

__version__ = "0.1.0"
