"""The ready-made agent."""
