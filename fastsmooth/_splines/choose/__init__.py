"""Choosing the knots and λ."""
