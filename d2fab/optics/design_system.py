"""The system of a design: a linear map from objects to the light on the detectors."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import torch
from torch import Tensor

from d2fab.design.grid import Grid
from d2fab.design.memory import fields_per_pass, may_keep_matrix
from d2fab.optics.beamline import Beamline
from d2fab.optics.constant import Constant
from d2fab.optics.elements.base import Element
from d2fab.optics.elements.mask import Mask
from d2fab.optics.field import Field
from d2fab.optics.fusion import carry_through, fuse
from d2fab.optics.matrix import Matrix
from d2fab.optics.mixing import Mixer
from d2fab.optics.pixels import centred, coarsen, lit_pixels, refine
from d2fab.optics.system import System

# From a coherent system and some objects, to anything that is quadratic in their light, with a row for each object.
Quadratic = Callable[["DesignSystem", Tensor], Tensor]


class DesignSystem(System):
    """A `System` of a beamline and its layers. It knows its grid and wavelength, so it takes objects as tensors.

    Objects are real or complex transmissions [batch, r, c], on the whole of `object_grid` or on its centre. The light
    is handed back on the processor that holds them. Its square is power in units of the area of an object's pixel.

    Args:
        beamline: The fixed parts. Its grid may be wider than the objects', and a whole multiple finer.
        layers: The element of each layer.
        like: A tensor whose processor and precision the system works in.
        object_grid: The grid that objects come on. By default it is the beamline's.

    Attributes:
        geometry: The beamline's layout.
        detectors: What turns the result of `on_detectors` into powers and scores.
        layer_names: What `named_fields` calls each of the `layers`.
        is_linear: Whether `on_detectors` is linear in the objects, but for any `stray_light`.
    """

    is_linear = True
    _samples_per_part = 1 << 20  # few enough fields at a time for the memory to be reused

    def __init__(
        self, beamline: Beamline, layers: Sequence[Element], like: Tensor, object_grid: Grid | None = None
    ) -> None:
        before_layers = [beamline.source, *beamline.gaps[0]]
        from_first_layer = []
        for layer, gap in zip(layers, beamline.gaps[1:], strict=True):
            from_first_layer += [layer, *gap]
        super().__init__(*before_layers, *from_first_layer, readout=beamline.readout)
        self.beamline = beamline
        self.geometry = beamline.geometry
        self.detectors = beamline.detectors
        self.layers = tuple(layers)
        self.layer_names = [f"layer {number}" for number in range(1, len(layers) + 1)]
        self.plane = beamline.plane(like)
        self.object_grid = object_grid or self.plane.grid
        self._refinement = round(self.object_grid.pitch / self.plane.pitch)
        self._from_first_layer = from_first_layer
        self._is_one_run = len(fuse(self._flattened())) == 1
        self._matrix: Matrix | None = None

    @classmethod
    def of_masks(cls, beamline: Beamline, masks: Tensor, **options: Any) -> Self:
        """Return the system whose layers are the thin `masks` [layers, rows, cols]."""
        return cls(beamline, [Mask(mask) for mask in masks], like=masks, **options)

    def with_draw(self, number: int) -> "DesignSystem":
        """Return the system with another draw of the fixed elements that vary. It shares all else with this one."""
        beamline = self.beamline.with_draw(number)
        return self if beamline is self.beamline else DesignSystem(beamline, self.layers, self.like, self.object_grid)

    @property
    def like(self) -> Tensor:
        """An empty tensor with the system's processor and precision."""
        return torch.empty(0, dtype=self.plane.dtype, device=self.plane.device)

    # `d2fab.optics.mixed` has the systems that answer these four differently.

    @property
    def by_line(self) -> Sequence["DesignSystem"]:
        """The coherent system of each wavelength."""
        return (self,)

    def with_lines(self, by_line: Sequence["DesignSystem"]) -> "DesignSystem":
        """Return the system in the same light that has others in the place of those `by_line`."""
        return by_line[0]

    def line(self, number: int) -> "DesignSystem":
        """Return the system in one of its wavelengths alone."""
        return self.by_line[number]

    def summed(self, quadratic: Quadratic, objects: Tensor) -> Tensor:
        """Return an intensity or a power, added up over the parts of the light that do not interfere."""
        return quadratic(self, objects)

    @property
    def is_quick(self) -> bool:
        """Whether thousands of objects take little time: the system is one fused run, or has its matrix."""
        return self._is_one_run or self._matrix is not None

    @property
    def stray_light(self) -> Tensor | None:
        """Any light [1, pixels] that `on_detectors` gives for a dark object. The rest is linear in the object."""
        return None

    def on_detectors(self, objects: Tensor) -> Tensor:
        """Return the light on `detectors.pixels`, as [batch, pixels]."""
        if self._matrix is not None and len(objects):
            return self._matrix(objects)
        return self._carried(objects, self.detectors.places)

    def powers_of_sums(self, fields: Tensor, coefficients: Tensor, rough: bool = False) -> Tensor:
        """Return the powers [objects, detectors] of objects that are weighted sums of a few `fields` [count, r, c].

        The `coefficients` are [objects, count]. `Mixer.of` explains `rough`.
        """
        arrived = self.on_detectors(fields)
        if self.stray_light is not None:  # it is one more field, which every object has once
            stray = self.stray_light.to(arrived)
            arrived = torch.cat([arrived - stray, stray])
            coefficients = torch.nn.functional.pad(coefficients, (0, 1), value=1)
        return Mixer.of(self.detectors, arrived, coefficients.dtype, rough)(coefficients)

    def on_detector_plane(self, objects: Tensor) -> Tensor:
        """Return the light behind the last gap as far as `object_grid` reaches, on the system's own pixels.

        If the design has an output plane, the light is on all of that.
        """
        whole = self._carried(objects, None).unflatten(1, self.geometry.output_grid.shape)
        if self.geometry.output:
            return whole
        rows, cols = (side * self._refinement for side in self.object_grid.shape)
        top, left = self.plane.grid.margins((0, rows, cols))
        return whole[:, top : top + rows, left : left + cols]

    def from_first_layer(self, fields: Tensor) -> Tensor:
        """Return what `on_detectors` does, given the light of `beamline.on_first_layer`."""
        most_fields = fields_per_pass(self.geometry)
        return carry_through(self._from_first_layer, fields, self.plane, self.detectors.places, most_fields)

    def intensity_on_output(self, objects: Tensor) -> Tensor:
        """Return the power on each pixel of the design's own output plane or window, as [batch, rows, cols]."""
        return self.summed(DesignSystem._coherent_intensity, objects)

    def _coherent_intensity(self, objects: Tensor) -> Tensor:
        intensity = self.on_detector_plane(objects).abs().square()
        if self.geometry.output:
            return intensity
        return torch.nn.functional.avg_pool2d(intensity, self._refinement) * self._refinement**2

    def named_fields(self, objects: Tensor) -> dict[str, Field]:
        """Return the light of `objects` at every plane, in the order that it gets there.

        The names are "object", then "before layer 1", "behind layer 1", "before lens 1" and so on, then "detectors".
        Each field is [batch, rows, cols] on the system's own pixels, and a uniform beam has the amplitude 1.
        """
        # `refine` keeps the unit of the coarse pixel's power, and a `Field` that of the amplitude.
        values = centred(self._refined(objects), self.plane.grid) * self._refinement
        fields = [field.with_values(field.values.to(objects.device)) for field in self.fields(self.plane.field(values))]
        names = self.beamline.names | dict(zip(self.layers, self.layer_names, strict=True))
        named = {"object": fields[1]}  # the first element is the source
        for element, before, behind in zip(self.elements, fields, fields[1:], strict=False):
            if element in names:
                named[f"before {names[element]}"] = before
                named[f"behind {names[element]}"] = behind
        return named | {"detectors": fields[-1]}

    def precompute(self, count: int) -> None:
        """Prepare for `count` objects. If they outnumber the pixels at either end, find the system's matrix."""
        object_pixels = self.object_grid.pixels
        detector_pixels = len(self.detectors.pixels)
        if self.is_quick or count <= min(object_pixels, detector_pixels):
            return
        if not may_keep_matrix(self.geometry, object_pixels * detector_pixels):
            return
        if object_pixels < detector_pixels:
            self._matrix = self.matrix_from_objects(self.object_grid)
        else:
            self._matrix = self.matrix_from_detectors(self.object_grid)

    def matrix_from_detectors(self, window: Grid) -> Matrix | None:
        """Return the matrix for objects within `window`, by sending each of the detectors' pixels backwards.

        It is None if that would not pay, or if the detectors have a plane of their own.
        """
        if self.geometry.output:
            return None
        pixels = self.detectors.pixels
        part = self._fields_per_part
        top, left = self.object_grid.margins((0, *window.shape))
        entries = torch.empty(*window.shape, len(pixels), dtype=torch.complex64, device=self.plane.device)
        for first in range(0, len(pixels), part):
            lit = lit_pixels(pixels[first : first + part], self.plane.grid).to(self.plane.device)
            light = coarsen(self.adjoint(self.plane.field(lit)).values, self._refinement)
            within = light[:, top : top + window.rows, left : left + window.cols]
            entries[:, :, first : first + part] = within.permute(1, 2, 0).conj()
        return Matrix(entries, window)

    def matrix_from_objects(self, window: Grid) -> Matrix:
        """Return the matrix for objects within `window`, by sending each of their pixels forwards."""
        parts = torch.arange(window.pixels).split(self._fields_per_part)
        arrived = [self._carried(lit_pixels(part, window), self.detectors.places) for part in parts]
        return Matrix(torch.cat(arrived).unflatten(0, window.shape).to(self.plane.device), window)

    def _carried(self, objects: Tensor, pixels: Constant | None) -> Tensor:
        """Return the light on `pixels` of the detector plane, or else on all of them, as [batch, pixels]."""
        if not len(objects) and not self._is_one_run:  # a rank's share may be empty, and torch's FFT refuses that
            width = self.geometry.output_grid.pixels if pixels is None else len(pixels.values)
            return objects.new_zeros(0, width, dtype=self.plane.dtype).requires_grad_(torch.is_grad_enabled())
        elements = list(self._flattened())
        most_fields = fields_per_pass(self.geometry)
        arrived = [
            carry_through(elements, self._refined(part), self.plane, pixels, most_fields)
            for part in self._in_parts(objects)
        ]
        return torch.cat(arrived).to(objects.device)

    def _in_parts(self, objects: Tensor) -> Sequence[Tensor]:
        """A fused run stores no whole fields, so it takes all the objects at once."""
        return [objects] if self._is_one_run else objects.split(self._fields_per_part)

    @property
    def _fields_per_part(self) -> int:
        return max(self._samples_per_part // self.plane.grid.pixels, 2)

    def _refined(self, objects: Tensor) -> Tensor:
        if self._refinement == 1:
            return objects
        return refine(centred(objects.to(self.plane.device), self.object_grid), self._refinement)
