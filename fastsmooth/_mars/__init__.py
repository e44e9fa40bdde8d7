"""Multivariate adaptive regression splines (Friedman, Annals of Statistics 19, 1991)."""
