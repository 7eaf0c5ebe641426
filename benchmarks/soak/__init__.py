"""A long run of calls through the proxy, among faults, in which every outcome is checked."""
