"""Calls that a server runs as tasks. Nothing here is loaded before a server has made one."""
