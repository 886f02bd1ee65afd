"""`d2fab init`: a design file to start from, for a wavelength and a process or from a preset."""
