"""One module for each method, with its network."""
