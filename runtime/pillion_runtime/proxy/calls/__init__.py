"""The one way that every relayed request takes to its server."""
