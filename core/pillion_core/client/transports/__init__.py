"""How messages are framed on the way to a server and back."""
