"""Choosing the bandwidth or the span."""
