"""Decisions about what a pod may do. Nothing here does I/O or reads a clock."""
