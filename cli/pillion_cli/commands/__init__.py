"""One module per command, each with a click object named `command`, and their shared `options`."""
