"""What the stages of one command share: the design, the folder, the data, and the report so far."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Self

from d2fab.compiler.data import data_of
from d2fab.compiler.folder import Workspace
from d2fab.compiler.judging import Judge, judge_of
from d2fab.compiler.keeping.settings import Carried
from d2fab.compiler.plan import Plan
from d2fab.compiler.read_back import headline_files
from d2fab.compiler.solving import Solving
from d2fab.compiler.stored import Plates, Stored
from d2fab.data.datasets import Dataset
from d2fab.design.camera import HeadWeights
from d2fab.design.machine import CPU, Machine
from d2fab.fab.format import ReadBack
from d2fab.report.model import Report
from d2fab.runtime.progress import Progress
from d2fab.runtime.ranks import ALONE, Ranks


class Stopwatch:
    """The seconds spent on each activity. A command's own times replace those of the command before it."""

    def __init__(self, earlier: Mapping[str, float]) -> None:
        self.seconds = dict(earlier)
        self._outdated = set(earlier) - {"evaluate"}  # that one is spread over several stages, so it adds up

    def add(self, activity: str, seconds: float) -> None:
        """Count more time for an activity."""
        earlier = 0 if activity in self._outdated else self.seconds.get(activity, 0)
        self._outdated.discard(activity)
        self.seconds[activity] = round(earlier + seconds, 2)

    @contextmanager
    def timing(self, activity: str) -> Iterator[None]:
        """Count the time that the block takes."""
        start = time.perf_counter()
        yield
        self.add(activity, time.perf_counter() - start)


@dataclass
class Compilation:
    """One command's work on one build folder.

    Attributes:
        space: The folder. Stages write their files to `space.staged`.
        report: The parts that the stages have returned so far.
        carried: What becomes of the settings that are stored in the folder.
        kept: Plates that were made and measured before this build was trained.
        load_data: Reads the data set, if that needs more than the plan does.
        load_files: Gives what the headline's files held, for a finished build.
        stored: The finished build that the command goes on with, if there is one.
        warnings: Those that belong to this command rather than to the design.
    """

    plan: Plan
    space: Workspace
    progress: Progress
    report: Report
    carried: Carried
    kept: Plates = field(default_factory=dict)
    ranks: Ranks = ALONE
    load_data: Callable[[], Dataset | None] | None = None
    load_files: Callable[[], ReadBack] | None = None
    stored: Stored | None = None
    warnings: list[str] = field(default_factory=list)
    stopwatch: Stopwatch = field(init=False)
    judge: Judge = field(init=False)

    def __post_init__(self) -> None:
        self.stopwatch = Stopwatch(self.report.seconds)
        solving = Solving(self.plan, self.space.folder, lambda: self.data, self.progress, self.ranks, self.stored)
        self.judge = judge_of(self.plan, self.kept, self.report.sampling, solving)
        self.add(Report(exports={}))

    @classmethod
    def reopening(
        cls,
        stored: Stored,
        space: Workspace,
        progress: Progress,
        carried: Carried,
        machine: Machine = CPU,
        ranks: Ranks = ALONE,
    ) -> Self:
        """Go on with a finished build, whose data must not have changed."""
        plan = stored.plan.on(machine)
        load_data = partial(data_of, stored)
        load_files = partial(headline_files, stored, progress.warn)
        return cls(plan, space, progress, stored.report, carried, stored.kept, ranks, load_data, load_files, stored)

    @cached_property
    def data(self) -> Dataset | None:
        """The task's data set if it has one, which is read when a stage first needs it."""
        return (self.load_data or self.plan.load_data)()

    @property
    def dataset(self) -> Dataset:
        """The data set of a task that is known to have one."""
        assert self.data is not None, "this task has no data set"
        return self.data

    def add(self, part: Report) -> None:
        """Put a stage's part into the report. Formats that the design no longer has drop out of it."""
        exports = {**self.report.exports, **part.exports}
        in_order = {name: exports[name] for name in self.plan.design.export.formats() if name in exports}
        self.report = self.report.updated(part).updated(Report(exports=in_order))

    def use_head(self, head: HeadWeights) -> None:
        """Read a hybrid network's camera by this head from now on."""
        self.plan = self.plan.with_head(head)
        self.judge.move_to(self.plan.geometry)

    def discard(self, part: str) -> None:
        """Take a part that no longer holds out of the report."""
        self.report = self.report.without(part)

    def folder_with(self, name: str) -> Path:
        """Return the folder that holds a file, or the files of a format, as they will stand in the build."""
        if (self.space.staged / name).exists():
            return self.space.staged
        return self.space.folder
