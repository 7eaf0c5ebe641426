"""Running Pillion on this machine, with no cluster."""
