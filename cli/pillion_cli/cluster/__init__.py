"""Looking at a cluster and its sidecars, with the user's own rights."""
