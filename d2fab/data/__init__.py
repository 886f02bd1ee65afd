"""Data sets, and objects placed on the input plane."""
