"""The one place that decides which system judges a build. Nothing here loads torch until light is simulated.

`of_files` says what a format's files make: plates in the finest model, with any solves of Maxwell's equations; bitmaps
by their phase alone; and a panel by its whole frames. For the headline's files, that one system gives the headline,
the efficiency, the confusion, the robustness, the tolerance and the signal, and it answers `evaluate`, `predict` and a
sweep's curves.
`in_model` gives the levels in any one plate model, for the report's other rows and for `--model`.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from d2fab.compiler.plan import Plan
from d2fab.compiler.solving import UPRIGHT, Solving
from d2fab.design import kinds
from d2fab.design.earlier import earlier_slices
from d2fab.design.geometry import Geometry
from d2fab.design.hardware import Modulators
from d2fab.design.kinds import FINE_MODEL, MASK_MODEL
from d2fab.design.sampling import Slices, samples_between_tiles, slices_for
from d2fab.design.schema import Robustness
from d2fab.fab.format import ReadBack, Surround
from d2fab.tolerance.judged import Judged
from d2fab.tolerance.records import Sampling

if TYPE_CHECKING:
    from torch import Tensor

    from d2fab.compiler.stored import Plates
    from d2fab.optics.design_system import DesignSystem
    from d2fab.tolerance.modelled import ModelledStack

Thickness = NDArray[np.float64]  # [layer, row, col], in metres

_OBJECTS_TO_SETTLE_ON = 8


class Judge:
    """Judges plates. The subclasses say where other hardware differs.

    Attributes:
        samples: Across a pixel, in a model with depth. None leaves them to the model.
        solving: Gives the solves of Maxwell's equations. Without it, the judge is good only for `in_model`.
    """

    def __init__(self, plan: Plan, kept: Plates, sampling: Sampling | None, solving: Solving | None) -> None:
        self.solving = solving
        self._last_solved: Judged | None = None
        self._design = plan.design
        self._geometry = plan.geometry.with_line_count(sampling.wavelengths if sampling else None)
        self._has_settled_lines = bool(sampling and sampling.wavelengths)
        self._kept = kept
        self.samples = sampling.samples if sampling else None
        self._slices: Slices | None = None
        if sampling and sampling.slices:
            self._slices = Slices(sampling.slices)
        elif self.samples:
            self._slices = earlier_slices(plan.geometry.plate, plan.geometry.grid.pitch / self.samples)
        self._stacks: list[ModelledStack] = []

    @property
    def finest_model(self) -> str:
        """The finest plate model that the design asks for."""
        return FINE_MODEL if self._design.check.thick else MASK_MODEL

    @property
    def reported_models(self) -> list[str]:
        """The plate models in which the report gives the score of the levels."""
        return list(dict.fromkeys([MASK_MODEL, self.finest_model, kinds.quick_model(self._design.train.model)]))

    @property
    def reflection_loss(self) -> float:
        """The share of the power that the faces of all layers reflect."""
        return 1 - self._geometry.plate.fresnel_factor ** (2 * self._geometry.layers)

    def scanning_refusal(self) -> str | None:
        """Say why the layers cannot be scanned, if they cannot."""
        return None

    def in_model(self, thickness: Thickness, model: str, missing_surround: Surround | None = None) -> ModelledStack:
        """Return the layers in one plate model. Kept plates take the place of their designs."""
        return self._plates(thickness, model, missing_surround, self._kept)

    def of_files(self, files: ReadBack, designed: Thickness, measured: Plates | None = None) -> Judged:
        """Return what a format's files make. A design for plates may export bitmaps too, and the reverse.

        Args:
            files: What was read back.
            designed: The thickness that they were written from. Files round it, so where they hold the same plates
                this is simulated in their place, and all formats then share one figure.
            measured: Plates that have been made and scanned, which take the place of their files.
        """
        if files.hardware == Modulators.name:
            geometry, shown = Modulators().as_shown(self._geometry.for_bitmaps(), files.thickness)
            return Judged(self._shared(geometry, shown, MASK_MODEL))
        made = {**self._kept, **(measured or {})}
        self._plates(designed, self.finest_model, files.missing_surround, made)
        return self.with_solves(self._plates(files.thickness, self.finest_model, files.missing_surround, made))

    def with_solves(self, stack: ModelledStack, wanted: int | None = None, ranges: Robustness = UPRIGHT) -> Judged:
        """Return a stack with the solves that the design asks for, or with others. `Solving` explains the arguments."""
        wanted = self.solves_wanted if wanted is None else wanted
        if not wanted:
            return Judged(stack)
        from d2fab.tolerance.solves import difference_of
        from d2fab.tolerance.stray import corrected

        assert self.solving, "a judge of files has been given one"
        solved = self.solving.solved(stack, wanted, ranges)
        last = self._last_solved
        if not (last and last.stack is stack and last.solved is solved):  # or else its readings are known already
            difference = difference_of(stack, solved)
            last = self._last_solved = Judged(stack, corrected(stack.system, difference), solved, difference)
        return last

    @property
    def solves_wanted(self) -> int:
        """The design's `check.maxwell`."""
        wanted = self._design.check.maxwell
        assert not isinstance(wanted, str), "the plan has decided it"
        return wanted

    def solves_for(self, files: ReadBack) -> int:
        """Return the `check.maxwell` that `of_files` heeds for these files."""
        return self.solves_wanted if kinds.PLATE_MODELS[self.model_of_files(files)].has_depth else 0

    def model_of_files(self, files: ReadBack) -> str:
        """Name the model of `of_files`, without loading torch."""
        return MASK_MODEL if files.hardware == Modulators.name else self.finest_model

    def settle_samples(self, thickness: Thickness, objects: Callable[[], Tensor]) -> Sampling:
        """On the first few of these objects, choose the fine model's `samples` and the lines that sample a band."""
        self.samples = None
        sampling = Sampling(samples=None, change=None, settled=None)
        if self._design.check.thick:
            sampling = self._settled(thickness, objects)
        return sampling.model_copy(update=self.settle_lines(thickness, objects))

    def settle_lines(self, thickness: Thickness, objects: Callable[[], Tensor]) -> dict[str, float]:
        """Choose the lines that sample a band, if the light is one. Return the fields of `Sampling` that say so."""
        from d2fab.tolerance.modelled import settle_lines

        if not self._geometry.band:
            return {}
        stack = self.in_model(thickness, self.finest_model)
        count, change = settle_lines(stack, objects()[:_OBJECTS_TO_SETTLE_ON], self._watched)
        self._geometry = self._geometry.with_line_count(count)
        self._has_settled_lines = True
        self._stacks = []
        return {"wavelengths": count, "wavelengths_change": change}

    def prepare_for(self, model: str, thickness: Thickness, objects: Callable[[], Tensor]) -> None:
        """Choose `samples` for a model, and the lines of a band, that the build itself has not been simulated in."""
        if kinds.PLATE_MODELS[model].has_depth and self.samples is None:
            self._settled(thickness, objects)
        if not self._has_settled_lines:
            self.settle_lines(thickness, objects)

    def move_to(self, geometry: Geometry) -> None:
        """Judge the same optics with another readout. The sampling and the solves still hold."""
        self._geometry = geometry.with_line_count(self._geometry.line_count)
        self._stacks = []
        self._last_solved = None

    def keep_only(self, stack: ModelledStack) -> None:
        """Forget the other stacks, each of which may hold a large matrix."""
        self._stacks = [stack]

    def _settled(self, thickness: Thickness, objects: Callable[[], Tensor]) -> Sampling:
        from d2fab.optics.plates.base import NEARLY_SETTLED
        from d2fab.tolerance.modelled import settle_samples

        self.samples = None
        self._slices = None
        stack = self.in_model(thickness, FINE_MODEL)
        self.samples, change = settle_samples(stack, objects()[:_OBJECTS_TO_SETTLE_ON], self._watched)
        # Stacks with errors keep this count too, so that nothing but the errors tells them apart.
        self._slices = slices_for(self._geometry.plate, self._geometry.grid.pitch / self.samples)
        self._stacks = []  # they were made for other samples
        is_settled = (change or 0) <= NEARLY_SETTLED
        return Sampling(samples=self.samples, slices=self._slices.count, change=change, settled=is_settled)

    def _watched(self, system: DesignSystem, light: Tensor) -> Tensor:
        return self._design.task.watched(system.detectors, light, self._geometry)

    def _plates(self, thickness: Thickness, model: str, missing: Surround | None, made: Plates) -> ModelledStack:
        thickness = np.stack([made.get(layer, designed) for layer, designed in enumerate(thickness)])
        return self._shared(self._geometry, thickness, model, made, missing)

    def _shared(
        self,
        geometry: Geometry,
        thickness: Thickness,
        model: str,
        made: Collection[int] = (),
        missing: Surround | None = None,
    ) -> ModelledStack:
        """Return one stack for layers that come out the same from several sources, so they are simulated once."""
        from d2fab.tolerance.modelled import ModelledStack

        stack = ModelledStack(geometry, thickness, model, measured=frozenset(made), missing_surround=missing)
        if not kinds.PLATE_MODELS[model].corrects:  # the sampling was settled for the quick model
            stack = replace(stack, samples=self.samples, slices=self._slices)
        for known in self._stacks:
            if stack.is_like(known):
                return known
        self._stacks.append(stack)
        return stack


class ModulatorJudge(Judge):
    """Judges plain bitmaps by their phase alone: a modulator has no relief, and absorbs nothing."""

    def scanning_refusal(self) -> str | None:
        """Say that there are no plates."""
        return "is for modulators, and has no plates to scan"


class PanelJudge(ModulatorJudge):
    """Judges a known panel by its whole frames, with all that lies round each layer."""

    def __init__(self, plan: Plan, kept: Plates, sampling: Sampling | None, solving: Solving | None) -> None:
        super().__init__(plan, kept, sampling, solving)
        self._whole_frames: dict[str, DesignSystem] = {}  # the last ones, by their digest

    @property
    def reflection_loss(self) -> float:
        """Nothing, since the panel's own losses are part of its model."""
        return 0

    def in_model(self, thickness: Thickness, model: str, missing_surround: Surround | None = None) -> ModelledStack:
        """Return the layers on the design's own pixels. A panel has no depth, so all models are one."""
        return self._shared(self._geometry, thickness, MASK_MODEL)

    def of_files(self, files: ReadBack, designed: Thickness, measured: Plates | None = None) -> Judged:
        """Return the whole frames, beside the tiles alone, which are quick enough to take the process errors."""
        from d2fab.tolerance.modelled import ModelledStack
        from d2fab.tolerance.whole_frames import frames_system

        if files.frames is None:
            return Judged(self.in_model(designed, MASK_MODEL))
        # The errors act on the wraps that the frames have, even if a carrier or a correction came after training.
        shown = replace(self._geometry, background_phase=files.frames.background_phase())
        stack = ModelledStack(shown, designed, MASK_MODEL, samples_between_tiles(shown))
        if files.digest not in self._whole_frames:
            self._whole_frames = {files.digest: frames_system(files.frames, self._design, self._geometry)}
        return Judged(stack, self._whole_frames[files.digest])

    def model_of_files(self, files: ReadBack) -> str:
        """Name the model of masks."""
        return MASK_MODEL

    def _settled(self, thickness: Thickness, objects: Callable[[], Tensor]) -> Sampling:
        self.samples = 1
        return Sampling(samples=1, change=None, settled=True)


_JUDGES: dict[str, type[Judge]] = {"plates": Judge, "modulators": ModulatorJudge, "panel": PanelJudge}


def judge_of(
    plan: Plan, kept: Plates | None = None, sampling: Sampling | None = None, solving: Solving | None = None
) -> Judge:
    """Return the judge of a design's hardware.

    Args:
        plan: The design, and the machine to simulate it on.
        kept: Plates that were made and measured before this build was trained. They count in every figure.
        sampling: What an earlier command has settled on.
        solving: Gives the solves of Maxwell's equations, which judging files may need.
    """
    return _JUDGES[plan.design.hardware.name](plan, kept or {}, sampling, solving)
