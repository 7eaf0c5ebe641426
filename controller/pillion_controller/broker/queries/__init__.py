"""Hands Queries to executors, under leases that are kept in the Queries themselves."""
