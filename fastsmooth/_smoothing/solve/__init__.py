"""The spline at a given λ: its two solvers, its variance, and its models."""
