"""What the API server and the controller would say of a set of files."""
