"""A stretch of empty space."""

from d2fab.design.sampling import alias_free_distance
from d2fab.optics import arguments
from d2fab.optics.constant import Cache, Constant
from d2fab.optics.elements.base import Element, acts_as
from d2fab.optics.field import Field, Plane, require_field
from d2fab.optics.propagation import (
    ANGULAR_SPECTRUM,
    RAYLEIGH_SOMMERFELD,
    Pair,
    Propagation,
    Substrate,
    convolve,
    large_shift,
    padded_shape,
    transfer_function,
)

_METHODS = ("auto", RAYLEIGH_SOMMERFELD, ANGULAR_SPECTRUM)
_TRANSFERS_KEPT = 8  # for the runs that start here, forwards and backwards, and for a few wavelengths


class FreeSpace(Element):
    """Carries light to a parallel window of the same pixels, with no paraxial approximation.

    The field is convolved with w = z/r² (1/(2πr) + 1/(jλ)) exp(j2πr/λ), the Rayleigh–Sommerfeld response. Over a
    distance too short for the pixels to resolve that, the band-limited angular spectrum is used. Either way the
    convolution is linear: light that leaves the window is lost, and does not come back at the other side.

    Args:
        distance: The way to the second window in metres, 0 or more. To go backwards, call `adjoint`.
        method: "auto" chooses as a design does. "rayleigh-sommerfeld" and "angular-spectrum" force one.
        offset: How far the second window is moved from its place, as (x, y, z) in metres. It takes its pixels with
            it, so the move need not be whole pixels. If it comes to lie before the first window, the light is traced
            back to it, and evanescent waves fade. "rayleigh-sommerfeld" refuses a move sideways that would alias.
        slant: The sines, along x and y, of a beam's axis that is not square to the windows. `distance` is then along
            that axis, the second window rides on it, and fields are envelopes without the slant's ramp of phase.
        substrate: A flat layer that the light enters at the end, as its index over the medium's and its thickness in
            metres. A tuple of such pairs is several layers in turn. The second window lies behind the last, and
            nothing is reflected.

    Example:
        >>> light = Field.gaussian_beam(64, waist=50e-6, pitch=8e-6, wavelength=633e-9)
        >>> wider = FreeSpace(0.02)(light)
    """

    def __init__(
        self,
        distance: float,
        method: str = "auto",
        *,
        offset: tuple[float, float, float] = (0, 0, 0),
        slant: Pair = (0, 0),
        substrate: Substrate | None = None,
    ) -> None:
        super().__init__()
        self.distance = arguments.length("distance", distance)
        self.method = method
        self.offset = arguments.numbers("offset", offset, 3, "three numbers of metres, along x, y and z")
        self.slant = arguments.sines("slant", slant)
        self.substrate = substrate
        self.transfers = Cache(_TRANSFERS_KEPT)
        if method not in _METHODS:
            raise ValueError(f"method must be one of {', '.join(_METHODS)}, not {method!r}")
        if method == RAYLEIGH_SOMMERFELD and (substrate or self.distance + self.offset[2] == 0):
            raise ValueError(f'{method} needs a distance greater than 0, and no substrate; use method="auto"')

    def extra_repr(self) -> str:
        """Show the distance when the module is printed."""
        return f"distance={self.distance:g}"

    def propagation(self, plane: Plane) -> Propagation:
        """Return how light that is sampled on `plane` crosses this space."""
        x, y, z = self.offset
        distance = self.distance + z
        sideways = max(map(abs, large_shift(plane.grid, (x, y))))
        is_resolved = abs(distance) >= alias_free_distance(plane.grid, plane.wavelength, sideways)
        method = self.method
        if method == RAYLEIGH_SOMMERFELD and sideways and not is_resolved:
            raise ValueError(f'{method} aliases at an offset of {sideways:g} m over this distance; use method="auto"')
        if method == "auto":
            method = RAYLEIGH_SOMMERFELD if is_resolved and not self.substrate else ANGULAR_SPECTRUM
        return Propagation(method, distance, (x, y), self.slant, self.substrate)

    def forward(self, field: Field) -> Field:
        """Return the light on the second window."""
        return self._convolved(require_field(field), backwards=False)

    def adjoint(self, field: Field) -> Field:
        """Return the light on the first window. This undoes `forward`, but for the light that was lost."""
        if not acts_as(self, FreeSpace):
            return super().adjoint(field)
        return self._convolved(require_field(field), backwards=True)

    def _convolved(self, field: Field, backwards: bool) -> Field:
        if not field.values.numel():  # torch's FFT refuses an empty batch
            return field
        plane = field.plane
        propagation = self.propagation(plane)

        def make_transfer() -> Constant:
            response = propagation.response(plane.grid, plane.wavelength)
            return Constant(transfer_function(response, padded_shape(plane.shape)))

        transfer = self.transfers.get((propagation, plane.grid, plane.wavelength), make_transfer).like(field.values)
        return field.with_values(convolve(field.values, transfer.conj() if backwards else transfer).contiguous())
