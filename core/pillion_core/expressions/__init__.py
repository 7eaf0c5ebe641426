"""The languages that users write policy in: CEL for arguments, and jq for results."""
