"""OAuth token Secrets as values, with no I/O."""
