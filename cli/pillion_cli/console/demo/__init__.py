"""`pillion demo --console`: the console on sample servers, with agents that keep calling them."""
