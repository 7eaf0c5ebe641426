"""The HTTP API behind `pillion auth`, which every replica serves."""
