"""Local polynomials: `kernels`, then `reduce`, `solve` and `choose`, then the public modules."""
