"""Asks a person about one call. Nothing here is imported until a config has a gate."""
