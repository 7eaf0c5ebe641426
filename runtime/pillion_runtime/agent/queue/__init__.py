"""Getting tasks from a queue, holding them while they run, and recording how they end."""
