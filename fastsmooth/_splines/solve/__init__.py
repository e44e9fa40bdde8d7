"""The fit at a given λ: sweeps → chain and banded → system → curves → shapes → model."""
