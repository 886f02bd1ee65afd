"""Maxwell's equations for whole plates: vector and two-way, with every reflection and echo.

A plate is a flat, layered *background* plus the relief's departures from it. Light polarises those departures, and
their polarisation P = (ε − ε_background) E radiates into the background. That volume integral equation is solved for P.

Read the files in this order:

    mesh          where the field is sampled
    permittivity  the relief, as ε on that mesh
    faces         what the flat faces round the relief reflect and transmit, with any substrate
    chain         one plane wave in the background, slice by slice, and its ways in and out
    background    the coefficients of those chains
    recurrence    the field that a polarisation radiates, from one slice to the next
    sweeps        one pass through all the slices
    krylov        the iteration
    scatterer     one plate, and the light that it sends on and back
    echoes        several plates with the gaps between them, and the gradient

Inside this package, ε is relative to the medium, and lengths are in units of λ / 2π in the medium.
"""
