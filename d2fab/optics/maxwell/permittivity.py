"""A relief as the permittivity that each component of the field meets at each sample.

Samples of a sharp step overstate its fine detail, and so its reflection. Each step is therefore filtered until its low
harmonics are those of the real one. A field along a surface is continuous, so there ε is filtered. Across a surface it
is ε E that is continuous, so there 1/ε is (Li, J. Opt. Soc. Am. A 13, 1870, 1996).
"""

import torch
from torch import Tensor

from d2fab.optics.maxwell.mesh import Mesh
from d2fab.optics.pixels import select

_STEP_FILTER = 1 / 24  # 1 + δ²/24 is sinc(k dx / 2) to second order: the harmonics of a flat-topped sample
_STEP_REACH = (1, 2)  # the slices over which a step along z is spread, on either side
_GUARD_LOSS = 1.0  # the imaginary part of ε in the middle of the guard band
_MOST_OVERSHOOT = 0.5  # of the lesser of the two media's ε, which keeps the ε of a dense material's surface positive


def permittivity(mesh: Mesh, thickness: Tensor) -> Tensor:
    """Return ε as [slices, x y z, *mesh.shape]. Ex and Ey lie in the middle of each slice, and Ez on its top.

    Args:
        mesh: The samples.
        thickness: That of each sample in metres, as [rows × samples, cols × samples]. It may be complex for the sake
            of its gradient. The plate's rim keeps its height across the guard band.
    """
    rows, beyond_rows = _nearest_inside(mesh.shape[0], thickness.shape[0], thickness.device)
    cols, beyond_cols = _nearest_inside(mesh.shape[1], thickness.shape[1], thickness.device)
    in_slices = (select(select(thickness, 0, rows), 1, cols) - mesh.floor) / mesh.slice_depth
    # Light that the plate guides sideways must end in the guard band, as it would in the frame.
    absorption = 1j * _GUARD_LOSS * torch.maximum(beyond_rows[:, None], beyond_cols) ** 2
    return torch.stack([_of_slice(mesh, in_slices, number) + absorption for number in range(mesh.slices)])


def _of_slice(mesh: Mesh, height: Tensor, number: int) -> Tensor:
    """Return [x y z, rows, cols] in one slice, for a surface that is `height` slices above the mesh's floor."""
    material = mesh.material
    overshoot = _MOST_OVERSHOOT / max(abs(material), 1 / abs(material))
    in_middle = _share_of_material(height - 0.5, number, mesh.slices - 1, overshoot)
    on_top = _share_of_material(height - 1, number, mesh.slices - 2, overshoot)  # the last top belongs to the exterior
    tangential = 1 + (material - 1) * in_middle
    normal = 1 / (1 + (1 / material - 1) * on_top)
    for_x = _filtered(1 / _filtered(1 / tangential, axis=1), axis=0)
    for_y = _filtered(1 / _filtered(1 / tangential, axis=0), axis=1)
    for_z = _filtered(_filtered(normal, axis=0), axis=1)
    return torch.stack([for_x, for_y, for_z])


def _share_of_material(height: Tensor, number: int, last: int, overshoot: float) -> Tensor:
    """Return the share at one of the samples 0 to `last` along z, for a surface `height` slices above the first.

    The samples at the ends also take what the filter spreads beyond them, so that no material is gained or lost.
    """
    share = _step(height - number)
    if number == 0:
        share = share + sum(_step(height + beyond) - 1 for beyond in _STEP_REACH)
    if number == last:
        share = share + sum(_step(height - last - beyond) for beyond in _STEP_REACH)
    share = torch.where(share.real < -overshoot, -overshoot, share)
    return torch.where(share.real > 1 + overshoot, 1 + overshoot, share)


def _step(depth: Tensor) -> Tensor:
    """Return the filtered step at a sample that lies `depth` slices below the surface.

    It is the integral of the cubic kernel of Keys (IEEE Trans. ASSP 29, 1153, 1981), whose second moment is 0. So it
    is right wherever the surface lies between two samples, and has a smooth gradient.
    """
    side = torch.where(depth.real < 0, -1, 1)
    t = side * depth
    near = t * (1 + t * t * (3 / 8 * t - 5 / 6))
    far = t * (2 + t * (t * (5 / 6 - t / 8) - 2)) - 1 / 6
    return 0.5 + side * torch.where(t.real >= 2, 0.5, torch.where(t.real >= 1, far, near))


def _filtered(values: Tensor, axis: int) -> Tensor:
    neighbours = values.roll(1, axis) + values.roll(-1, axis)
    return (1 - 2 * _STEP_FILTER) * values + _STEP_FILTER * neighbours


def _nearest_inside(padded: int, inside: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the plate's nearest sample to each along one axis, and how far that is: 1 in the middle of the guard."""
    places = torch.arange(padded, device=device)
    past_end = (places - inside + 1).clamp_min(0)
    before_start = padded - places  # the window wraps round
    nearest = torch.where(past_end <= before_start, places.clamp_max(inside - 1), 0)
    return nearest, torch.minimum(past_end, before_start) / max((padded - inside) / 2, 1)
