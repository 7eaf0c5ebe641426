"""`pillion check`: each link between the API server and a pod's tools, in order."""
