"""Carries out http and builtin Tools. A pod that has none does not import this."""
