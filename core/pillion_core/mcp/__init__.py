"""The Model Context Protocol as plain values and functions, with no I/O."""
