"""The design rules and warnings of panels. The limits are typical ones, not any maker's."""

import math
from collections.abc import Iterator

from d2fab.design.device import AMBIGUOUS_NAMES, Device
from d2fab.design.export.slm import Slm
from d2fab.design.geometry import Geometry
from d2fab.design.units import short_length
from d2fab.fab.slm.clearance import mirror_clearances
from d2fab.fab.slm.fold import Fold
from d2fab.fab.slm.window import seconds_an_object, simulation_bytes

FINEST_PANEL_PITCH = 3.74e-6
LARGEST_PANEL = (12.8e-3, 17.7e-3)  # its shorter side, then its longer
_STEEPEST_UNCALIBRATED = math.radians(15)
_SHORTEST_CARRIER_PERIOD = 4  # pixels; a blaze of four steps loses a fifth of the light before any crosstalk
_MUCH_MEMORY = 6e9  # bytes
_SLOW_OBJECT = 0.3  # seconds


def is_panel_wavelength(wavelength: float) -> bool:
    """Say whether liquid-crystal panels are made for this wavelength, in metres."""
    return 0.35e-6 <= wavelength <= 2e-6


def beyond_the_device(settings: Slm, device: Device, wavelength: float) -> Iterator[str]:
    """Give the broken rules of the panel itself: its wavelengths, its angle of incidence and its finest blaze."""
    if device.name and not is_panel_wavelength(wavelength):
        yield (
            f"panels such as the {device.name} work from about 350 nm to 2 um, not at {short_length(wavelength)}; "
            "change light.wavelength, or give your own modulator's pixels and pitch in place of device.name"
        )
    if device.incidence > _STEEPEST_UNCALIBRATED * (1 + 1e-9) and not (settings.lut or settings.grey_2pi):
        yield (
            f"at {math.degrees(device.incidence):.3g} deg a panel's greys give other phases than head on; keep "
            "device.incidence to 15 deg, or measure export.slm.lut or export.slm.grey_2pi at this angle"
        )
    shortest = _SHORTEST_CARRIER_PERIOD * device.pitch
    for axis, period in zip("xy", settings.carrier or (), strict=False):
        if 0 < abs(period) < shortest * (1 - 1e-9):
            yield (
                f"the carrier's period along {axis} is {abs(period) / device.pitch:.3g} pixels, too few for a blaze; "
                f'make export.slm.carrier "{short_length(shortest)}" or more'
            )


def doubtful_panel(settings: Slm, device: Device) -> Iterator[str]:
    """Warn of a name that fits two panels, and of a sign that contradicts the panel's."""
    if device.name in AMBIGUOUS_NAMES:
        meant, other = AMBIGUOUS_NAMES[device.name]
        rows, cols = device.pixels
        yield (
            f'device.name: "{device.name}" fits two panels of different pitch, and stands for "{meant}". The frames '
            f'are {cols} x {rows} pixels of {short_length(device.pitch)}. Build with that name, or with "{other}"'
        )
    if device.sign and settings.sign == -device.sign and not settings.lut:
        yield (
            f"export.slm.sign: {settings.sign} overrides the device's sign of {device.sign}. Keep it if the test "
            f"grating has confirmed it, and otherwise set it to {device.sign}"
        )


def tight_fold(fold: Fold, geometry: Geometry, halves: list[float]) -> Iterator[str]:
    """Warn of a beam within one Fresnel zone of the mirror's edge."""
    if fold.mirror is None:
        return
    pitch = fold.device.pitch
    zone = math.sqrt(geometry.medium_wavelength * fold.mirror.distance)
    beam, room = min(mirror_clearances(fold, halves).items(), key=lambda item: item[1])
    if -pitch <= room < zone:
        yield (
            f"device.incidence: the beam {beam} grazes the mirror's edge, whose fringes are {short_length(zone)} wide; "
            "a larger angle or wider gaps leave more room"
        )


def costly_frames(fold: Fold, geometry: Geometry) -> Iterator[str]:
    """Warn if simulating the whole frames takes much memory or time."""
    memory = simulation_bytes(fold, geometry)
    seconds = seconds_an_object(fold, geometry)
    if memory > _MUCH_MEMORY or seconds > _SLOW_OBJECT:
        yield (
            f"layers.pixels: simulating the whole frames takes about {memory / 1e9:.0f} GB, and "
            f"{1000 * seconds / 60:,.0f} minutes on one core for every 1,000 objects, of which a data set has "
            "several thousand; use fewer pixels, a larger layers.pitch or shorter gaps. "
            "`d2fab import --no-check` writes frames without simulating them"
        )
