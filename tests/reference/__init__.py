"""Slow, obvious references. Nothing here imports fastsmooth."""
