"""Splines on knots. Imports run one way: basis → reduce → solve → choose → the files here."""
