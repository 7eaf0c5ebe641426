"""The stored approvals of a pinned server's tools."""
