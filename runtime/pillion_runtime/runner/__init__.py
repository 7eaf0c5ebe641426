"""The program of a stdio server's container: installs the server, then runs the bridge for it."""
