"""What sidecars ask about users."""
