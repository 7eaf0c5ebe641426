"""Keeps each namespace's config, and the status of MCPServers, Tools and Agents, current.

Decisions are pure functions over a `lookup.Lookup`, which files and the cluster both provide:
`resolve` (one server), `scope` (sharing), `agents`, `render`, `tools` and `status`. `offline` runs
them on files.

`live` runs them on the cluster, through `kube`, `watching` and `mirror`, and wakes a `loop` when
something that it read has changed. The loops are `configs`, `nudge`, `servers` (with `probes`,
`catalogue` and `tool_sync`) and `agent_status`. `leading` starts them once `leader` has the Lease,
and `app` is the process. `oauth` and `pinning` are called through `hooks`.
"""
