"""The tools that a task may call: through the sidecar, or straight from their servers."""
