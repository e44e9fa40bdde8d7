"""Spline bases, regression splines and penalized splines. See docs/methods/splines.md."""
