"""What the controller and the broker both know of Queries."""
