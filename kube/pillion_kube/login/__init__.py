"""What the login API and its client, `pillion auth`, must agree on."""
