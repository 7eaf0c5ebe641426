"""From objects to a namespace's config and a server's Tools, with no I/O."""
