"""Real Kubernetes for tests: a control plane, a node, and the clients that drive them."""
