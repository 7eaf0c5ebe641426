"""What runs in a pod: the proxy sidecar and the ready-made agent."""
