"""Generalized additive models. See docs/methods/gam.md."""
