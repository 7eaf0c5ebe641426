"""MCPServer, Tool and Agent. These models are the one source of the CRDs."""
