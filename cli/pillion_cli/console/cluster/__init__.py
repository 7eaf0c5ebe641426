"""The console's source for a cluster, read with the user's own rights."""
