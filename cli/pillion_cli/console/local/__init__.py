"""The console's source for files: real proxies on this machine, with no cluster."""
