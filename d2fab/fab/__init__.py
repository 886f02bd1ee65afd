"""File formats and workshop errors, on NumPy arrays."""
