"""Spaces of splines, as polynomial pieces on a mesh."""
