"""Training the thickness levels."""
