"""The server's processes: starting them, reading their pipes, and making sure that they end."""
