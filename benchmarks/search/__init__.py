"""Tool search, on a folder of real servers' tools and a model's queries."""
