"""The checks that need only objects, which a cluster and a set of files share. No I/O."""
