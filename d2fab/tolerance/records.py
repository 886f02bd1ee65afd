"""What the report says about the simulated stacks. Nothing here loads torch.

A score is the task's own figure, such as an accuracy or a fidelity. Its stored keys say "accuracy" for every task.
"""

from collections.abc import Mapping
from typing import Annotated, Any

from d2fab.runtime.record import Record, stored_as


class Sampling(Record):
    """How finely the thick model cuts the plates, and the rms change of the scores if its samples were endless.

    A band is sampled by so many `wavelengths`, and `wavelengths_change` is the rms change with half as many again.
    """

    samples: int | None
    slices: int | None = None
    change: float | None
    settled: bool | None
    wavelengths: int | None = None
    wavelengths_change: float | None = None


class ByWavelength(Record):
    """The score at each simulated wavelength, which is in metres and has its share of the power as its weight.

    If the wavelengths `are_classes`, each score is that of the pictures of one class.
    """

    wavelengths: tuple[float, ...]
    weights: tuple[float, ...]
    scores: tuple[float, ...]
    are_classes: bool = False


class Sweep(Record):
    """The accuracy against the half-width of one transformation of the objects."""

    sizes: tuple[float, ...]
    accuracies: tuple[float, ...]


class Sweeps(Record):
    """Each transformation alone, on so many `images`. Shifts are in metres, and rotations in radians."""

    images: int
    shift: Sweep
    scale: Sweep
    rotation: Sweep


class Spread(Record):
    """The scores of stacks with random process errors. The statistics are None if none was drawn.

    Attributes:
        nominal: The score without errors.
        required: The score that a stack must reach.
        p05: The score that all but the worst 5% reach.
        passing: The yield: the share of the stacks that reach the required score.
        yield_interval: Its 95% confidence interval.
        shortcut_errors: The shortcut's score less the full model's, for the stacks that went through both.
    """

    nominal: float
    required: Annotated[float, stored_as("required_accuracy")]
    mean: float | None
    p05: float | None
    passing: Annotated[float | None, stored_as("yield")]
    yield_interval: tuple[float, float] | None
    scores: Annotated[tuple[float, ...], stored_as("accuracies")]
    shortcut_errors: tuple[float, ...]


class ErrorCurve(Record):
    """One error of [process] alone.

    Attributes:
        size: Its stated size, in `unit`.
        score: The score at that size.
        limit: The largest size that keeps the required score.
        limit_reached: False if the score still held at the largest size that was tried.
        sizes: The sizes that were tried, rising.
        scores: The worst score at each of them.
        shortcut_error: The shortcut's score less the full model's, at the limit.
    """

    key: str
    unit: str
    size: float
    score: Annotated[float, stored_as("accuracy")]
    limit: float
    limit_reached: bool
    sizes: tuple[float, ...]
    scores: Annotated[tuple[float, ...], stored_as("accuracies")]
    shortcut_error: float | None = None


class Tolerance(Spread):
    """All errors together, and each alone with the worst first.

    Attributes:
        transformed: The same stacks with the objects shifted, scaled and rotated, if the task has objects.
        other_figures: The 5th and the 95th percentile of each further figure of a task that shapes light.
        settings: The keys of [process] and [check] that the figures are for.
    """

    model: str
    draws: int
    transformed: Spread | None = None
    other_figures: Mapping[str, tuple[float, float]] = {}
    errors: tuple[ErrorCurve, ...] = ()
    settings: Mapping[str, Any] = {}


class Solves(Record):
    """The solves of Maxwell's equations that a figure rests on.

    Attributes:
        count: How many images were solved.
        energy: The share of the test objects' energy that they hold. The thick model carries the remainder.
        residual: The rms of what the solves ended with, weighted by energy.
        sampling_change: By what share a finer mesh changes the first image's field on the detectors, if one was tried.
        remainder_error: An estimate of how far the score may be from that with the remainder solved too.
        without_solves: The score of the same plates in the thick model alone.
    """

    count: int
    energy: float
    residual: float
    sampling_change: float | None
    remainder_error: float
    without_solves: float


class Signal(Record):
    """Whether the light on the detectors can be measured. Powers are in watts.

    Attributes:
        share: The median share of the source's power that reaches the correct detector.
        least_source_power: The weakest source that keeps the required accuracy, if any does.
        power: What the stated source puts on the correct detector.
        accuracy: With that source and the detectors' noise alone.
    """

    share: float
    detector_noise: float
    least_source_power: float | None
    source_power: float | None
    power: float | None
    accuracy: float | None


class StencilFile(Record):
    """One exported stencil, with the class of its test picture and the class that the stack reads."""

    file: str
    picture: int
    label: Annotated[int, stored_as("class")]
    read_as: int


class Stencils(Record):
    """The accuracy with the objects as stencils: printed and coated, printed and bare, or cut from foil.

    Chrome on glass has only the first.
    """

    hold: str
    images: int
    accuracy: float
    accuracy_uncoated: float | None = None
    accuracy_foil: float | None = None
    backing_transmittance: float | None = None
    files: tuple[StencilFile, ...]
