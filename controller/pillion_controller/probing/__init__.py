"""Asks each server for its tools, and works out what the answer means."""
