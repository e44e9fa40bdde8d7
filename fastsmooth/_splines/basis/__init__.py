"""Spaces of splines, as polynomial pieces: lookup → mesh → space → design and limits."""
