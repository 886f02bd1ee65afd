"""The verdict and the HTML page."""
