"""What every method shares: input, threads, compilation, the search and the fit type."""
