"""Reading the files that users give."""
