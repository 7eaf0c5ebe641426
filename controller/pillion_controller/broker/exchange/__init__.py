"""The mode `exchange`: a user's JWT is traded for a token that is meant for one server."""
