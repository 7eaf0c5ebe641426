"""Calls that wait for a person. Their whole state is in ToolApprovals, so any replica can serve."""
