"""From rows to knots: sorted, with ties pooled, in memory or a chunk at a time."""
