"""Keeps each namespace's config, and the status of MCPServers, Tools and Agents, current.

`app` is the process, and `leading` starts the loops in `reconcilers` once it holds the Lease. Their
decisions are the pure functions in `render`, over a `Lookup` that files and the cluster can both
provide. `machinery.live` runs those on the cluster, and wakes a loop when what it read has changed.
"""
