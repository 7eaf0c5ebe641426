"""OAuth for MCPServers: discovery, login, refresh and client credentials.

The token Secret is the only state. Every change to it is conditional on the version that was
read, so any replica can serve a login, and two controllers that overlap cannot undo each other.
"""
