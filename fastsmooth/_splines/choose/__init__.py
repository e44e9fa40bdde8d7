"""Choosing the knots and λ: far → knots, ladder and sums → penalized → growth, regression."""
