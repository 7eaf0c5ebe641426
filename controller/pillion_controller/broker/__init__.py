"""The broker: a process of its own that does for sidecars what takes the Kubernetes API."""
