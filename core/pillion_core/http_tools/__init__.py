"""The URL and the body of an http Tool, in which an argument is only ever a value. No I/O."""
