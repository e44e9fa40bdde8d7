"""The door for input, and the rows that pass it."""
