"""The variables of an agent's container: those it gets, and the server list it brings."""
