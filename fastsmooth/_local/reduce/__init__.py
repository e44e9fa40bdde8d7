"""Reducing rows to the sums of each window."""
