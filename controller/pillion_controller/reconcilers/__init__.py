"""One loop for each kind of object that the controller writes."""
