"""Form a picture from one beam: a hologram, or a flat top."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from d2fab.data.shapes import SHAPES, draw_shape
from d2fab.data.transmissions import MOST_SIDE, as_intensity, read_map
from d2fab.design.grid import Grid
from d2fab.design.output import Width
from d2fab.design.score import Score
from d2fab.design.spectra.band import MOST_LINES
from d2fab.design.units import short_length
from d2fab.design.values import Context, Flag, KeyProblem, PathText
from d2fab.errors import InputError
from d2fab.tasks import reach
from d2fab.tasks.correlation import DARK, LIT, correlation, power_in_picture
from d2fab.tasks.fixed_inputs import FixedInputTask
from d2fab.tasks.scoring import PER_WAVELENGTH, Scoring, TargetForEachLine, one_for_each_line
from d2fab.tasks.target import ReadAsPicture

if TYPE_CHECKING:
    from torch import Tensor

    from d2fab.design.geometry import Geometry
    from d2fab.design.schema import Design
    from d2fab.optics.detectors import DetectorArray

_WITH_MARGIN = 1.25  # the side of what is read, over the picture's
_BRIGHT = 0.5  # of the peak. The speckle is measured on pixels that should be brighter.
_SPECKLE_WEIGHT = 1.0
_EFFICIENCY_WEIGHT = 0.1
_FEWEST_SAMPLES = 4  # across a picture
_FEWEST_FOCI = 4  # likewise


class Picture(ReadAsPicture, FixedInputTask):
    """The target is the wanted intensity, as [pictures, rows, cols] on their own pixels, each with a peak of 1."""

    score = Score("correlation", key="correlation", curve_key="correlation")
    purpose = "forms a picture"
    explanation = (
        "Correlation is Pearson's, between the made intensity and the wanted one, sample by sample. Efficiency is the "
        "share of the input's power that lands where the picture is not black. Speckle contrast is the rms ripple of "
        "the made intensity over the wanted, where the picture has over half of its peak."
    )
    picture_note = "The light as seen looking back at the source. The made light is scaled to fit best."
    poor_score = 0.7
    start = "d2fab.train.starts.ray_mapping:RayMapping"
    path_keys = ("picture",)
    needless_advice = ("connection", "small detectors")  # each pixel need reach only a part of the picture
    takes_output_plane = True
    takes_far_field = True

    picture: PathText | Annotated[tuple[PathText, ...], Field(min_length=1, max_length=MOST_LINES)] = Field(
        description=f"a picture or a .npy file of the wanted intensity, with up to {MOST_SIDE:,} pixels a side; or "
        + ", ".join(f'`"{name}"`' for name in SHAPES)
    )
    size: Width = Field(description="the length of the picture's longer side, or its angle in the far field")
    per_wavelength: Flag = Field(False, description=PER_WAVELENGTH)

    def read_target(self, seed: int) -> NDArray[Any]:
        """Return the intensity of each picture."""
        pictures = [*map(_intensity, self._names)]
        if len(shapes := {each.shape for each in pictures}) > 1:
            raise KeyProblem("picture", f"these have {len(shapes)} different sizes in pixels; save them all alike")
        return np.stack(pictures).astype(np.float32)

    def wanted(self, geometry: Geometry, target: NDArray[Any]) -> NDArray[Any]:
        """Return the pictures on the middle of the `sensor`, as far as they are judged.

        A picture of one grey has no contrast to correlate, so it is judged with the darkness round it.
        """
        sensor = self.sensor(geometry)
        on_sensor = np.stack([sensor.averaged(each, self._span) for each in target])
        if target.min((1, 2)).max() > 1 - LIT:
            return on_sensor
        is_covered = sensor.averaged(np.ones_like(target[0]), self._span) > 0
        return on_sensor[:, is_covered.any(1)][:, :, is_covered.any(0)]

    def scoring(self, geometry: Geometry) -> Scoring:
        """Judge each wavelength by its own picture, if it has one."""
        return TargetForEachLine(self, [*map(short_length, geometry.wavelengths)]) if self.per_wavelength else self

    def needs_listed_lines(self, design: Design) -> bool:
        """Tell whether each wavelength has its own picture."""
        return self.per_wavelength

    def sensor(self, geometry: Geometry) -> Grid:
        """Return the samples that are read: those of the picture, and of a margin round it."""
        return geometry.output_grid.within(_WITH_MARGIN * self._span / 2)

    def side(self, geometry: Geometry) -> float:
        """Return the longer side of the `sensor`."""
        sensor = self.sensor(geometry)
        return max(sensor.width, sensor.height)

    def readings(self, detectors: DetectorArray, light: Tensor, gains: Tensor, geometry: Geometry) -> Tensor:
        """Return the power on each sample of the `sensor`, as [1, rows, cols]."""
        return detectors.picture(light, self.sensor(geometry))

    def watched(self, detectors: DetectorArray, light: Tensor, geometry: Geometry) -> Tensor:
        """Return the picture over its peak."""
        made = detectors.picture(light, self.sensor(geometry))
        return made / made.amax().clamp_min(DARK)

    def score_of(self, readings: Tensor, target: Tensor) -> Tensor:
        """Return the correlation, or 0 if it is negative."""
        return correlation(_middle(readings, target), target.to(readings))[0].clamp_min(0)

    def loss(self, readings: Tensor, target: Tensor) -> Tensor:
        """Return 1 − correlation, and the speckle's variance. Edges alone would take up all of the first."""
        made = _middle(readings, target)
        wanted = target.to(readings)
        return 1 - correlation(made, wanted)[0] + _SPECKLE_WEIGHT * _speckle_variance(made, wanted)

    def efficiency(self, readings: Tensor, target: Tensor) -> Tensor:
        """Return the share of the power that lands where the picture is not black."""
        return power_in_picture(_middle(readings, target), target.to(readings))[0]

    def other_figures(self, readings: Tensor, target: Tensor) -> dict[str, float]:
        """Return the speckle contrast, which for a flat top is its rms ripple."""
        return {"speckle_contrast": float(_speckle_variance(_middle(readings, target), target.to(readings)).sqrt())}

    def measured_figures(
        self, light: Tensor, inputs: list[int], target: Tensor, geometry: Geometry
    ) -> dict[str, float]:
        """Return all the figures, since none needs the phase."""
        return self._all_figures(light, target)

    def pictures(self, readings: NDArray[Any], target: NDArray[Any]) -> dict[str, NDArray[np.float64]]:
        """Return the wanted picture and the made one, on one scale that leaves room for bright speckles."""
        margins = [((whole - part) // 2,) * 2 for whole, part in zip(readings.shape, target.shape, strict=True)]
        wanted = np.pad(target, margins)[0].astype(float)
        made = readings[0] * np.vdot(wanted, wanted) / (np.vdot(wanted, readings[0]) or 1)
        return {"wanted": wanted / _WITH_MARGIN, "made": made / _WITH_MARGIN}

    def subject(self, geometry: Geometry) -> str:
        """Name the picture."""
        return "a picture for each wavelength" if self.per_wavelength else "a picture"

    def achievement(self, geometry: Geometry) -> str:
        """Name the picture."""
        return "form the pictures, in the worst of their wavelengths," if self.per_wavelength else "form the picture"

    @property
    def far_reach(self) -> float:
        """Half of the picture's longer side."""
        return self._span / 2

    def with_inputs(self, geometry: Geometry, target: NDArray[Any] | None) -> Geometry:
        """Refuse a picture that does not fit on the detectors' plane, or that falls between its samples."""
        if target is None:
            return geometry
        grid = geometry.output_grid
        height, width = np.array(target.shape[1:]) / max(target.shape[1:]) * self._span
        if geometry.is_far:
            reach.require_within_band(geometry, "target.size", self.far_reach, "the picture")
        elif max(width / grid.width, height / grid.height) > 1 + 1e-9:
            window = f"{short_length(grid.width)} wide and {short_length(grid.height)} high"
            advice = "make it smaller, or give a larger output.size"
            raise KeyProblem("target.size", f"the picture leaves the window, which is {window}; {advice}")
        if self._span < _FEWEST_SAMPLES * grid.pitch:
            least = geometry.across(_FEWEST_SAMPLES * grid.pitch)
            raise KeyProblem("target.size", f"the picture would have hardly any samples; give {least} or more")
        if not np.ptp(self.wanted(geometry, target), (1, 2)).min() > LIT * target.mean():
            advice = "make it smaller, so that there is darkness round it"
            raise KeyProblem("target.size", f"on these samples the picture has one grey all over the window; {advice}")
        return geometry

    def training_defaults(self, design: Design) -> dict[str, object]:
        """Reward the light in the picture. That costs it no correlation."""
        return super().training_defaults(design) | {"efficiency": _EFFICIENCY_WEIGHT}

    def misplaced_keys(self, design: Design) -> Iterator[tuple[str, str]]:
        """Refuse a size in the wrong kind of unit, too."""
        yield from super().misplaced_keys(design)
        yield from reach.in_wrong_units(design, "target.size", [self.size])
        yield from one_for_each_line(design, "target.picture", len(self._names))
        if len(self._names) > 1 and not self.per_wavelength:
            yield "target.picture", "a list has one for each wavelength; set target.per_wavelength = true, or give one"

    def advice(self, design: Design, geometry: Geometry) -> Iterator[str]:
        """Warn of a picture that the layers cannot turn the light to, or cannot resolve."""
        if geometry.elements:  # a lens changes both limits
            return
        beyond_beam = (self._span - geometry.lit_width) / 2
        yield from reach.too_steep(geometry, "target.size", beyond_beam, "the picture's edge, from the beam's,")
        focus = reach.finest_focus(geometry)
        if self._span < _FEWEST_FOCI * focus:
            yield (
                f"target.size: diffraction blurs the picture by about {geometry.across(focus)}, which leaves little "
                f"of it; give {geometry.across(_FEWEST_FOCI * focus)} or more, or use a wider beam"
            )

    @classmethod
    def located(cls, key: str, text: str, context: Context) -> str:
        """Return the picture's absolute path, unless it is the name of a built-in one."""
        return text.lower() if text.lower() in SHAPES else super().located(key, text, context)

    @property
    def _names(self) -> tuple[str, ...]:
        return (self.picture,) if isinstance(self.picture, str) else self.picture

    @property
    def _span(self) -> float:
        """The longer side on the detectors' plane. In the far field, each half of the angle has its own sine."""
        return 2 * np.sin(self.size.value / 2) if self.size.is_angle else self.size.value


def _intensity(name: str) -> NDArray[np.floating]:
    """Return a built-in picture or a file's, as [rows, cols] with a peak of 1."""
    if name in SHAPES:
        return draw_shape(name)
    path = Path(name)
    if not path.suffix and not path.exists():
        raise KeyProblem("picture", f"there is no file {path}; give one, or one of {', '.join(SHAPES)}")
    try:
        intensity = as_intensity(path, read_map(path, "the wanted intensity"))
    except InputError as error:
        raise KeyProblem("picture", str(error)) from None
    if not intensity.any():
        raise KeyProblem(
            "picture", f"{path} is black everywhere, or transparent; draw the wanted light bright on black"
        )
    return intensity / intensity.max()


def _middle(readings: Tensor, wanted: Tensor) -> Tensor:
    """Return the part of the readings that the wanted picture covers."""
    rows, cols = wanted.shape[1:]
    top = (readings.shape[1] - rows) // 2
    left = (readings.shape[2] - cols) // 2
    return readings[:, top : top + rows, left : left + cols]


def _speckle_variance(made: Tensor, wanted: Tensor) -> Tensor:
    """Return the variance of made / wanted over its squared mean, where the wanted picture is bright."""
    is_bright = wanted > _BRIGHT * wanted.amax()
    ratios = made[is_bright] / wanted[is_bright]
    return (ratios / ratios.mean().clamp_min(DARK) - 1).square().mean()
