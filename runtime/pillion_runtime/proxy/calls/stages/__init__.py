"""The steps of that way, one to a file. No stage knows of another."""
