"""The settings of a training run, and how they change as it goes on.

Throughout, `done` is the share of the run that is over, from 0 to 1.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from d2fab.design.full_wave.fineness import COARSER
from d2fab.design.geometry import Geometry
from d2fab.design.kinds import FULL_MODEL
from d2fab.design.schema import Design, Train
from d2fab.design.training import are_mild

RETRAINS_FROM = 0.6  # a retraining is like the rest of a run from this share on
_SHORT_RUN = 400  # steps
_BITS_OF_ALL_WALLS = 2  # with so few levels, a wrap is hardly taller than any other step
_JITTER = 0.15  # even at a rate of nearly 0, pixels flip between levels
_WARM_UP = 0.1  # the share of the steps in which the learning rate rises


class DepthSchedule(NamedTuple):
    """When, as shares of the run, training starts to heed the depth of the relief.

    Until then it sees a thick plate as an equivalent thin mask, which is far quicker.

    Attributes:
        wraps_until: In a thick plate, a step from the top level to the bottom is a jolt that the gradient cannot
            foresee, so it is forbidden towards the end.
        corrects_from: Basis images correct the masks by the slices. Earlier, the plates change too fast for a
            correction to last.
        slices_from: Whole images and fixed inputs go through the slices, which gives true gradients.
    """

    wraps_until: float
    corrects_from: float
    slices_from: float


_WITHOUT_DEPTH = DepthSchedule(math.inf, math.inf, math.inf)


@dataclass(frozen=True)
class Recipe:
    """The recipe for small batches of whole images, whose gradient is noisy. The others are variations of it.

    Attributes:
        dither: Each pixel starts up to this share of a level off its level, so that not all change at once.
        betas: How slowly Adam's means of the gradient and of its square forget.
        epsilon: Adam's guard against division by zero. The usual one would stall the dimly lit pixels.
        looks_ahead: Whether to use Nesterov's momentum, on a gradient of unit length.
        trains_phase: Whether the parameter is the phase itself, which must be kept within reach of the levels.
        evenness: The power to which the singular values of each layer's step are raised. 1 leaves Adam's step.
        takes_turns_until: Up to this share of the run, a step simulates only some basis images. See `LatestFields`.
        whitening: Each basis image's gradient is divided by this power of its energy, so that weak ones learn sooner.
        energy: The share of the objects' energy that their basis images should hold.
        usual_batch: The objects in a step, unless the design says.
        usual_rate: The highest learning rate in radians, unless the design says.
        hardens_between: The part of the run in which light goes over from the wanted phases to the levels.
        slices_from: See `DepthSchedule`.
        solves_between: The part of the run in which Maxwell's equations are solved, if the design asks for that.
    """

    train: Train

    dither: ClassVar[float] = 0.49
    betas: ClassVar[tuple[float, float]] = (0.9, 0.99)
    epsilon: ClassVar[float] = 1e-12
    looks_ahead: ClassVar[bool] = False
    trains_phase: ClassVar[bool] = True
    evenness: ClassVar[float] = 1.0
    takes_turns_until: ClassVar[float] = 0.0
    whitening: ClassVar[float] = 0.0
    energy: ClassVar[float] = 0.99
    usual_batch: ClassVar[int] = 128
    usual_rate: ClassVar[float] = 0.15
    hardens_between: ClassVar[tuple[float, float]] = (0.5, 0.7)
    slices_from: ClassVar[float] = 0.85
    solves_between: ClassVar[tuple[float, float]] = (0.6, 0.85)

    def first_levels(self, geometry: Geometry) -> NDArray[np.number]:
        """Return the level at which each layer starts, as [layers, 1, 1].

        Plates start flat; and thin, if they absorb and light is wanted. On a panel, the middle of each tile starts as
        far from a wrap as it can, because crosstalk blurs wraps.
        """
        plate = geometry.plate
        background_phase = geometry.background_phase
        if background_phase is None:
            starts_thin = self.train.efficiency and plate.kappa
            level = 2**plate.bits // (5 if starts_thin else 2)
            return np.full((geometry.layers, 1, 1), level)
        weights = np.outer(*(np.hanning(side + 2)[1:-1] for side in background_phase.shape[1:]))
        middle = np.angle((weights * np.exp(1j * background_phase)).sum((1, 2), keepdims=True))
        return plate.nearest_level((np.pi - middle) % (2 * np.pi) / plate.exponent.imag)

    def parameter(self, phase: Tensor, top: float) -> Tensor:
        """Return what the optimiser changes, for these phases. `top` is the phase of the top level."""
        return phase

    def phase(self, parameter: Tensor, top: float) -> Tensor:
        """Return the phases for the optimiser's parameter. This is the inverse of `parameter`."""
        return parameter

    @property
    def batch(self) -> int:
        """The number of objects in a step."""
        return self.usual_batch if self.train.batch == "auto" else self.train.batch

    @property
    def peak_rate(self) -> float:
        """The highest learning rate."""
        return self._default_rate if self.train.learning_rate == "auto" else self.train.learning_rate

    @property
    def mesh_fineness(self) -> float:
        """The factor on the mesh of the solves. A coarse one finds most of what the thick model lacks."""
        return 1 if self.train.model == FULL_MODEL else COARSER

    def rate(self, step: int, steps: range) -> float:
        """Return the learning rate as a share of its peak.

        It goes up in a straight line and then down to nothing, which lets the pixels settle on their levels.
        """
        rising = (step + 1 - steps.start) / (_WARM_UP * len(steps))
        falling = (steps.stop - step) / ((1 - _WARM_UP) * steps.stop)
        return min(rising, falling, 1)

    def travel(self, step: int) -> float:
        """Return about how far the phases have drifted by a step, in steps at the highest learning rate.

        This is the sum, over the steps so far, of a rate that falls from 1 to 0, and of the jitter.
        """
        return step * (1 + _JITTER - step / (2 * self.train.steps))

    def sharpness(self, done: float) -> float:
        """Return the factor on the class scores in the softmax, which grows during the run.

        Blunt scores ask for wide margins, which survive fabrication. Sharp ones go after the last few objects.
        """
        first, last = self._sharpness_range
        return first * (last / first) ** done

    def softness(self, done: float) -> float:
        """Return the share of the rounding to levels that the light does not see yet."""
        return float(np.interp(done, self.hardens_between, (1, 0)))

    def may_wrap(self, done: float, geometry: Geometry) -> bool:
        """Tell whether a pixel may still step from the top level to the bottom one."""
        return done < self._depth_schedule.wraps_until

    def corrects(self, done: float) -> bool:
        """Tell whether the equivalent masks are corrected by the slices yet."""
        return done > self._depth_schedule.corrects_from

    def slices(self, done: float) -> bool:
        """Tell whether the objects themselves go through the slices yet."""
        return done > self._depth_schedule.slices_from

    @property
    def _is_wary(self) -> bool:
        """Whether process errors make each step's stack so different that the run must go gently."""
        return bool(self.train.errors)

    @property
    def _default_rate(self) -> float:
        """Process errors make the gradient noisier, and call for a lower rate."""
        return self.usual_rate / 3 if self._is_wary else self.usual_rate

    @property
    def _sharpness_range(self) -> tuple[float, float]:
        """The sharpness at the start of the run and at its end."""
        return (5, 13) if self._is_wary else (8, 22)

    @cached_property
    def _depth_schedule(self) -> DepthSchedule:
        if not self.train.has_depth:
            return _WITHOUT_DEPTH
        corrects_from = 0.8 if self._is_wary else 0.5
        return DepthSchedule(wraps_until=0.75, corrects_from=corrects_from, slices_from=self.slices_from)


class Steady(Recipe):
    """For basis images where process errors, dropout or the depth of the relief make the gradient inexact."""

    usual_batch = 4000
    usual_rate = 0.2


class Bold(Recipe):
    """What the recipes for a good gradient share: a short memory, and Nesterov's momentum."""

    betas = (0.8, 0.95)
    looks_ahead = True


class AgainstErrors(Bold):
    """What the bold recipes share whose every step sees other process errors."""

    @property
    def _default_rate(self) -> float:
        """A long run has time for smaller steps, which average over more of the errors."""
        return self.usual_rate * math.sqrt(_SHORT_RUN / max(self.train.steps, _SHORT_RUN))


class Brisk(Bold):
    """For basis images through thin masks without errors, where the gradient is nearly exact and steps can be bold."""

    whitening = 0.3
    energy = 0.98
    usual_batch = 16_000
    usual_rate = 0.3
    hardens_between = (0.7, 0.85)


class Forgiving(AgainstErrors):
    """For basis images through thick plates whose errors are mild, and so allow steps nearly as bold as none do."""

    betas = (0.85, 0.95)
    evenness = 0.4
    takes_turns_until = 0.6
    whitening = 0.3
    usual_batch = 8000
    usual_rate = 0.32
    _is_wary = False

    def may_wrap(self, done: float, geometry: Geometry) -> bool:
        """Never wrap a relief that is deeper than a pixel is wide. Such a wall scatters more light than it steers."""
        plate = geometry.plate
        makes_walls = self.train.has_depth and plate.relief > geometry.grid.pitch and plate.bits > _BITS_OF_ALL_WALLS
        return not makes_walls and super().may_wrap(done, geometry)


class OnPanel(AgainstErrors):
    """For basis images on a panel with errors. Bold steps carry the phase through whole waves, which lenses need.

    A step's errors make more noise than its objects do, so fewer objects and basis images serve.
    """

    whitening = 0.3
    usual_rate = 0.25
    energy = 0.95
    usual_batch = 2000
    _sharpness_range = (6, 14)  # blunt, for margins that the light of wraps and the unmodulated light do not upset


class Hardy(AgainstErrors):
    """For basis images through thick plates with rough errors. Evened steps bear a high rate despite their noise."""

    evenness = 0.1
    whitening = 0.2
    usual_batch = 4000
    usual_rate = 0.3
    _sharpness_range = (6, 15)


class Incoherent(AgainstErrors):
    """For large batches of whole images in light that is not coherent, whose class scores differ only a little."""

    betas = (0.9, 0.99)
    usual_batch = 2000
    usual_rate = 0.3
    _sharpness_range = (15, 40)


class Fitting(Bold):
    """For fixed inputs, all of which every step sees."""

    usual_rate = 0.2
    slices_from = 0.5  # equivalent masks are far from good enough for a close fit, and there are few fields
    solves_between = (0.55, 0.92)
    mesh_fineness = 1


class Refining(Fitting):
    """For fixed inputs, from a classical method's answer. Dim pixels keep its smooth phase, and do not wander."""

    usual_rate = 0.1
    epsilon = 1e-4


class Imaging(AgainstErrors):
    """For small batches of objects whose images are wanted, and whose gradient is as noisy as their diffusers."""

    betas = (0.9, 0.99)
    usual_batch = 32
    usual_rate = 0.15
    slices_from = 0.95


class Published(Recipe):
    """That of Mengu, Rivenson and Ozcan: the thickness is the sine of an angle, and nothing changes during the run."""

    dither = 0.0
    betas = (0.9, 0.999)
    epsilon = 1e-8
    trains_phase = False
    usual_batch = 50
    usual_rate = 1e-3

    def first_levels(self, geometry: Geometry) -> NDArray[np.number]:
        """Start half way up, where the angle is 0."""
        return np.full((geometry.layers, 1, 1), geometry.plate.top_level / 2)

    def parameter(self, phase: Tensor, top: float) -> Tensor:
        """Return the angle θ for which the phase is top (sin θ + 1) / 2."""
        return torch.asin((2 * phase / top - 1).clamp(-1, 1))

    def phase(self, parameter: Tensor, top: float) -> Tensor:
        """Return top (sin θ + 1) / 2, which never leaves the range of the levels."""
        return (parameter.sin() + 1) / 2 * top

    @property
    def _default_rate(self) -> float:
        """It is the same with and without process errors."""
        return self.usual_rate

    def rate(self, step: int, steps: range) -> float:
        """Keep the learning rate constant."""
        return 1

    def travel(self, step: int) -> float:
        """Count every step alike."""
        return step

    def sharpness(self, done: float) -> float:
        """Keep the paper's factor throughout."""
        return 10

    def softness(self, done: float) -> float:
        """Let the light see the levels from the start."""
        return 0


_AGAINST_ERRORS = {"panel": OnPanel}  # the hardware that has a recipe of its own


def recipe_for(train: Train, usual: type[Recipe] = Recipe) -> Recipe:
    """Return the `usual` recipe of a method, unless the design asks for the paper's.

    All usual recipes start from the same levels, so those can be set before a method is chosen.
    """
    return Published(train) if train.recipe == "paper" else usual(train)


def errors_are_mild(design: Design) -> bool:
    """Tell whether the errors that the design trains against are mild."""
    return are_mild(design.train.errors, design.train, design.layers.pitch)


def recipe_for_basis_images(design: Design) -> Recipe:
    """Return the boldest recipe that the gradient from basis images is exact enough for."""
    train = design.train
    if errors_are_mild(design):
        return recipe_for(train, Forgiving)
    if train.errors and design.hardware.name in _AGAINST_ERRORS:
        return recipe_for(train, _AGAINST_ERRORS[design.hardware.name])
    if train.errors and train.has_depth:
        return recipe_for(train, Hardy)
    is_exact = not train.has_depth and not train.errors and train.fill == 1
    return recipe_for(train, Brisk if is_exact else Steady)
