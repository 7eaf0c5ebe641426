"""Watches, work queues, Events and leader election, on which the loops run."""
