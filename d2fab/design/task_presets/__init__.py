"""Copies of shipped designs, for `d2fab init --preset`. A test keeps them the same as those in designs/."""
