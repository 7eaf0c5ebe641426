"""The checks that a cluster and a set of files share, and those that only files need."""
