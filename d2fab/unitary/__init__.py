"""Unitary learning with phase dropout (Xiao), and its compilation to modulator frames."""
