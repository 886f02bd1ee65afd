"""Propagation, plates and detectors."""
