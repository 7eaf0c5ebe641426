"""What Pillion costs on a real API server and a real node. Needs root."""
