"""Solving a summary for a given smoothness."""
