"""The real bench: what to expect of it, the fit of its errors to measurements, and what to do about them.

`diagnosis` is the place to start reading. `records` has no torch, since the report holds them.
"""
