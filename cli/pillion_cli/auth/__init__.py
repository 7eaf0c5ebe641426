"""`pillion auth`: the user's side of an OAuth login."""
