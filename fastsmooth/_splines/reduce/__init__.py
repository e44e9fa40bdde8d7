"""Reducing rows to a summary for each knot interval."""
