"""Choosing the smoothness: the criteria, the noise model and the search."""
