"""All that follows from the sums, for a given smoothness."""
