"""Other losses than squared error, and the one reweighting loop that minimises them."""
