"""Light of several wavelengths: how a design gives it, and the lines that stand for it in a simulation."""
