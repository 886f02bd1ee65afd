"""A source's spectrum in a text file, as a spectrometer saves it. docs/spectra.md says what is taken."""

import re
from pathlib import Path

import numpy as np

from d2fab.design.materials.dispersion import MICROMETRE
from d2fab.design.materials.spectrum import axis_unit
from d2fab.design.spectra.band import Array, Band, curve_as_band
from d2fab.runtime.sheets import Sheet, read_sheet

_LARGEST_FILE = 10_000_000  # bytes
_AXIS = r"^\W*(wave|freq|lambda|λ|ν|energy|(wl|f|nu)(?![a-z]))"
_POWER = r"intens|power|count|signal|irrad|flux|spectr|weight|sample|amplitude|level|dbm?\b"
_BESIDE = r"^(dark|ref)"
_OTHER_UNITS = r"[gt]hz|cm.?-1|1/cm|wave ?number|\bev\b"
_FAINTEST = 0.003  # of the peak. Fainter tails are mostly the spectrometer's own stray light.
_FEWEST_SAMPLES = 30  # that show the noise and the dark level
_FLATNESS = 0.1
_NOISE_REACH = 4  # σ
_NANOMETRES = (150, 2600)  # what grating spectrometers cover, whose files often give no unit
_EXAMPLE = "such as: wavelength (nm), power"


def read_band(path: Path) -> Band:
    """Read a table. Raises ValueError or InputError, naming the file and the fix, if it cannot be understood."""
    sheet = read_sheet(path, _LARGEST_FILE)
    headings = sheet.headings(_AXIS, r"\w")
    axis, power = _columns(sheet, headings)
    rows = sheet.columns([axis, power])
    for dark in [place for place, heading in enumerate(headings) if heading.startswith("dark")]:
        rows[:, 1] -= sheet.columns([dark])[:, 0]
    rows = rows[np.isfinite(rows).all(axis=1) & (rows[:, 0] > 0)]  # a Fourier transform starts at 0 Hz
    if not len(rows):
        raise ValueError(f"{path} has no row with a wavelength and a power. Give two columns, {_EXAMPLE}")
    places, values = rows[np.argsort(rows[:, 0])].T
    to_micrometres, per_frequency = axis_unit(path, _axis_heading(sheet, headings[axis] if headings else "", places))
    density = _without_noise(_above_dark_level(_as_power(values, headings[power] if headings else "")))
    return curve_as_band(path, to_micrometres(places) * MICROMETRE, density, per_frequency)


def _columns(sheet: Sheet, headings: list[str]) -> tuple[int, int]:
    """Return the column of the wavelength or the frequency, and that of the power."""
    columns = sheet.number_columns()
    axes = [place for place in columns if headings and re.search(_AXIS, headings[place])] or columns[:1]
    others = [place for place in columns if place not in axes]
    if len(others) > 1 and headings:
        others = [
            place for place in others if re.search(_POWER, headings[place]) and not re.search(_BESIDE, headings[place])
        ]
    if len(others) != 1:
        problem = f"does not show which of its {len(columns)} column(s) of numbers holds the power"
        raise ValueError(f"{sheet.path} {problem}. Keep two, {_EXAMPLE}")
    return axes[0], others[0]


def _axis_heading(sheet: Sheet, heading: str, places: Array) -> str:
    """Return the heading, with the unit that goes without saying if it has none."""
    if not re.fullmatch(r"\W*(wave ?lengths?|wave|lambda|λ)?\W*", heading):
        return heading
    names_another = any(re.search(_OTHER_UNITS, cell.lower()) for line in sheet.header for cell in line)
    if _NANOMETRES[0] <= places.min() and places.max() <= _NANOMETRES[1] and not names_another:
        return "nm"
    raise ValueError(f"{sheet.path} gives no unit for its wavelengths. Add a line of headings, {_EXAMPLE}")


def _as_power(values: Array, heading: str) -> Array:
    """A terahertz spectrometer gives the field's amplitude, and a spectrum analyser decibels."""
    if re.search(r"(?<![a-z])dbm?(?![a-z])", heading):
        return 10 ** ((values - values.max()) / 10)
    return values * np.abs(values) if re.search("amplitude|field", heading) else values


def _above_dark_level(density: Array) -> Array:
    """Take off a floor that is flat over most of the file, out to both ends. No source has such a spectrum."""
    if len(density) < _FEWEST_SAMPLES:
        return density
    end = len(density) // 10
    levels = np.array([np.median(density[:end]), np.median(density[-end:]), np.median(density)])
    floor = levels[:2].mean()
    is_flat = (np.abs(levels - floor) < _FLATNESS * floor).all()
    return density - floor if is_flat and density.max() > 2 * floor else density


def _without_noise(density: Array) -> Array:
    """Return the curve with 0 where it is lost in the noise, which is all that may make a power negative."""
    steps = np.abs(np.diff(density, 2))
    noise = (
        np.median(steps) / 1.65 if len(density) >= _FEWEST_SAMPLES else 0
    )  # the σ of Gaussian noise with that median
    is_noise = np.abs(density) < max(_NOISE_REACH * noise, _FAINTEST * density.max())
    is_noise |= (density < 0) & (density > -2 * _NOISE_REACH * noise)
    # A lone sample above the noise is a hot pixel or chance, since any real line is wider than one.
    is_alone = np.pad(is_noise, 1, constant_values=True)
    is_alone = is_alone[:-2] & is_alone[2:] & (density < 2 * _NOISE_REACH * noise) & (density > 0)
    return np.where(is_noise | is_alone, 0, density)
