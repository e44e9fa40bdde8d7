"""From terms to basis functions and their penalties."""
