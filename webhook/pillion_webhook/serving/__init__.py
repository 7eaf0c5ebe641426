"""The webhook as a process: HTTP, TLS and metrics."""
