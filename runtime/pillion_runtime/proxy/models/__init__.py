"""The relay of `/models/NAME/...`. It is imported for the first such request."""
