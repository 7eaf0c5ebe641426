"""What the controller and the CLI share: the API client, the resources and stored formats."""
