"""The web console: a page on loopback that shows what the commands show."""
