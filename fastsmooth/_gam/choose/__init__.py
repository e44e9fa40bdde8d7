"""The choice of λ, of the size of each basis, and of the noise."""
