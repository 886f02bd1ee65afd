"""A bench with a modulator, in simulation, to try `d2fab.close_loop` on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from d2fab.compiler.data import dataset_of
from d2fab.compiler.objects import place_pictures
from d2fab.design.bench import NO_ERRORS
from d2fab.design.what_if import read_errors
from d2fab.errors import InputError
from d2fab.fab.slm.frames import read_greys, shown_by
from d2fab.optics.design_system import DesignSystem
from d2fab.tolerance.evaluation import Evaluation
from d2fab.tolerance.whole_frames import frames_system

if TYPE_CHECKING:
    from d2fab.api import Build


class SimulatedBench:
    """Takes frames and a picture as a real bench would, and returns noisy readings.

    It simulates the panel's whole frames, which is finer than the model that a calibration fits.

    Args:
        build: A build of a design with a [device].
        errors: What is wrong with the bench, as in `Build.evaluate`.
        noise: The rms of each reading's noise, as a share of that reading.
        seed: Decides the noise.

    Example:
        >>> bench = d2fab.SimulatedBench(build, {"plate2.x": "24 um", "panel1.stroke": -0.1})
        >>> better = d2fab.close_loop(build, bench, rounds=1)
        >>> bench.accuracy(better)
    """

    def __init__(self, build: Build, errors: Mapping[str, object], noise: float = 0.02, seed: int = 0) -> None:
        plan = build._stored.plan
        if plan.geometry.device is None:
            raise InputError(f"{build.path} has no [device]; `Build.evaluate` takes the errors of other benches")
        self._design = plan.design
        self._geometry = plan.geometry.with_errors(read_errors(errors, plan.geometry.with_errors(NO_ERRORS)))
        self._noise = noise
        self._rng = np.random.default_rng(seed)
        self._shown: tuple[bytes, DesignSystem] | None = None

    def __call__(self, frames: Sequence[NDArray[np.integer]], picture: NDArray[np.uint8]) -> NDArray[np.float64]:
        """Return the detectors' readings, in their order, for a frame on each panel and a picture as the object."""
        system = self._system(frames)
        objects = place_pictures(self._design, self._geometry, picture[None])
        powers = system.detectors.powers(system.on_detectors(objects))[0].double().numpy()
        return powers * (1 + self._noise * self._rng.standard_normal(len(powers)))

    def accuracy(self, build: Build) -> float:
        """Return what a build's frames score on this bench, on the whole test set and without noise."""
        stored = build._stored
        system = self._system(read_greys(stored.folder, stored.plan.design, stored.plan.geometry))
        return Evaluation(self._design, self._geometry, dataset_of(stored).test).upright.accuracy(system)

    def _system(self, frames: Sequence[NDArray[np.integer]]) -> DesignSystem:
        content = b"".join(frame.tobytes() for frame in frames)
        if self._shown is None or self._shown[0] != content:
            shown = shown_by(frames, self._design, self._geometry)
            self._shown = content, frames_system(shown, self._design, self._geometry)
        return self._shown[1]
