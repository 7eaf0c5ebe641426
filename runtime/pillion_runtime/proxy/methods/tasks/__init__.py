"""What a client with the tasks extension asks about its tasks. It is loaded on first use."""
