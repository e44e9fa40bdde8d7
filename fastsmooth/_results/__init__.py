"""What users get back: fits, bands and pictures."""
