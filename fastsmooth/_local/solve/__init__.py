"""Solving the windows for a given bandwidth or span."""
