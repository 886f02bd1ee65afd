"""The parts of the report that tell of the real bench. Lengths are in metres, and angles in radians."""

from collections.abc import Mapping

from d2fab.design.bench import BenchErrors
from d2fab.runtime.record import Record

EXPLAINED = 0.5  # the most mismatch of a model that explains the measurements. A wrong one leaves 0.7 or more.

Table = tuple[tuple[float | None, ...], ...]  # [object, detector], with None for a missing reading


class Expected(Record):
    """What the files in bench/ were made for.

    Attributes:
        inputs: The digests of the headline's layers and of its stencils.
        classes: The class of each object, from 0, by its name.
    """

    inputs: tuple[str | None, ...]
    classes: Mapping[str, int]


class Accuracy(Record):
    """How many objects of a known class were read rightly, and Wilson's 95% interval of that share."""

    right: int
    objects: int
    interval: tuple[float, float]


class Comparison(Record):
    """Measurements beside what was expected. Only a classifier has classes and accuracies.

    Attributes:
        file: The name of the table, or of the camera's folder.
        against: "design", or "bench" if the expected light is that of the calibrated bench.
        classes: Each object's own, or None where that is not known.
        measured: The readings, in the file's unit. For a camera, they are the light on each detector's square.
            A task that reads the light as a picture has none.
        expected: The same by the simulation, with the gains and offsets that were fitted.
        read_as: The class that each object's readings give, or None if some are missing.
        expected_as: The class that the simulation gives.
        accuracy: By the readings as they are. None if no class is known.
        accuracy_without_gains: The same, once the gains and offsets are taken out.
        accuracy_expected: The simulation's, for the same objects.
        measured_figures: Those of a [target] that the measurements give, by their keys.
        expected_figures: The same figures of the expected light.
        mismatch: The rms share of the measured pattern that the expected light does not explain.
        least_mismatch: The same, with any blunders and misplaced parts allowed for. None if the objects are too few.
        blunders: A sentence for each that was recognised.
    """

    file: str
    against: str
    objects: tuple[str, ...]
    classes: tuple[int | None, ...] = ()
    measured: Table = ()
    expected: Table = ()
    read_as: tuple[int | None, ...] = ()
    expected_as: tuple[int | None, ...] = ()
    accuracy: Accuracy | None = None
    accuracy_without_gains: Accuracy | None = None
    accuracy_expected: Accuracy | None = None
    measured_figures: Mapping[str, float] = {}
    expected_figures: Mapping[str, float] = {}
    mismatch: float
    least_mismatch: float | None
    blunders: tuple[str, ...]


class BenchValues(Record):
    """A bench in its user's terms, or else the half-widths of the 95% intervals of the same figures.

    Attributes:
        plates: The x, y, z and rotation of each layer, less where the design has it. Places count from the object.
        detectors: The same for the detectors. A camera gives only z, and the far field nothing.
        index: The material's n. It and the next two are None where the layers have no such thing.
        kappa: Its κ.
        depth_scale: The depth of the reliefs, over the design's.
        beam: Its tilt_x and tilt_y, and its divergence, which is 1 / the wavefront's radius. Its amplitude goes as
            exp(slope_x x + slope_y y − narrowing r²). If that is clearly Gaussian, its waist, x and y are given too.
        detector_gain: Each detector's sensitivity, over their mean. A camera leaves them as they were.
        camera: The side of its pixels as "pitch", the x and y of its pictures' centre, and its rotation. In
            the far field, the first three are sines.
        panels: The stroke, bend and ripple of each panel's response.
        flatness: The terms of each modulator's flatness error, by their degrees in x and y, in radians.
    """

    plates: tuple[Mapping[str, float], ...]
    detectors: Mapping[str, float]
    index: float | None = None
    kappa: float | None = None
    depth_scale: float | None = None
    beam: Mapping[str, float]
    detector_gain: tuple[float, ...]
    camera: Mapping[str, float] | None = None
    panels: tuple[Mapping[str, float], ...] = ()
    flatness: tuple[Mapping[str, float], ...] = ()


class Move(Record):
    """One thing to do on the bench, and the task's score once it and those before it are done."""

    text: str
    change: Mapping[str, float]
    score: float


class Bench(BenchValues):
    """A calibration.

    Attributes:
        errors: The same bench by the keys of `BenchErrors`, which is what later commands simulate.
        dark_offset: What each detector reads in the dark, in the file's unit.
        objects: How many were measured.
        held_out: How many of them the fit was first made without.
        mismatch: The rms share of their pattern that this first fit left unexplained. If none were held out, it is
            that of all objects.
        strays: The objects that fitted far worse than the others, and were left out.
        blunders: Those in the files, which the fit allowed for.
        confounded: Groups of errors that the measurements cannot tell apart.
        unseen: Errors of which the measurements say less than the limits of [process] do.
        score: The task's own, for the bench as it stands.
        other_figures: Those that a [target] adds, by their keys.
        model: The plate model of those figures.
        advice: The most useful first.
    """

    uncertainty: BenchValues
    errors: Mapping[str, float]
    file: str
    dark_offset: tuple[float, ...] = ()
    objects: int
    held_out: int
    mismatch: float
    strays: tuple[str, ...]
    blunders: tuple[str, ...]
    confounded: tuple[tuple[str, ...], ...]
    unseen: tuple[str, ...]
    score: float
    other_figures: Mapping[str, float] = {}
    model: str
    advice: tuple[Move, ...]


class TrainedFor(Record):
    """The bench that a build was retrained for. All its figures are for that bench.

    Attributes:
        errors: By the keys of `BenchErrors`.
        score_before: That of the first build's layers on it.
        kept: The layers that stayed as they were, from 1.
        weights: What each detector's reading must be multiplied by, if only those were fitted.
        head_only: Whether only a hybrid network's head was fitted.
        alone: For each plate, a rough estimate of the gain in score if it alone were made again.
    """

    errors: Mapping[str, float]
    score_before: float
    kept: tuple[int, ...] = ()
    weights: tuple[float, ...] = ()
    head_only: bool = False
    alone: tuple[float, ...] = ()

    @property
    def bench(self) -> BenchErrors:
        """The `errors`."""
        return BenchErrors.of(self.errors)
