"""Result paging: cuts a long result, and keeps the rest for its caller to read."""
