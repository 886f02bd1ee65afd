"""Pictures that stand for stencils in training."""

import numpy as np

from d2fab.data.store import Pictures
from d2fab.fab.stl.accessories.cutting import bilinear_weights
from d2fab.fab.stl.accessories.stencils import Recipe

_SAMPLES_PER_CHUNK = 1 << 22
_FAINTEST_DETAIL = 0.05  # of the largest singular value: detail that the window cannot show is left out of the fit


def as_stencils(pictures: Pictures, recipe: Recipe) -> Pictures:
    """Return the pictures [count, height, width] whose objects come nearest to the stencils of these, bridges and all.

    An object is the bilinear interpolation D p Aᵀ of its picture p, so the least-squares picture of the openings o is
    D⁺ o A⁺ᵀ. It has the size of the others and can take any pose, so it costs training no more than they do.
    """
    x, y = recipe.window.centres()
    height, width = pictures.shape[1:]
    pixels_per_metre = max(height, width) / recipe.size
    down = np.linalg.pinv(bilinear_weights(-y * pixels_per_metre, height), _FAINTEST_DETAIL)
    across = np.linalg.pinv(bilinear_weights(x * pixels_per_metre, width), _FAINTEST_DETAIL)

    fitted = np.empty(pictures.shape, np.uint8)
    at_once = max(_SAMPLES_PER_CHUNK // recipe.window.pixels, 1)
    for start in range(0, len(pictures), at_once):
        chunk = slice(start, start + at_once)
        openings = recipe.openings(pictures[chunk], bridged=not recipe.backing)
        fitted[chunk] = np.rint(255 * np.clip(down @ openings.astype(np.float32) @ across.T, 0, 1))
    return fitted
