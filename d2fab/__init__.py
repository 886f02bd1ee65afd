"""A compiler for diffractive optical neural networks."""

__version__ = "0.1.0"
