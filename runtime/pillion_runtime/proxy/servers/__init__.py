"""What the proxy holds for its servers from one call to the next."""
