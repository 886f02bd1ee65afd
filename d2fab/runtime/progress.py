"""Telling the user what is going on."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console

Advance = Callable[[str], None]

_SECONDS_BETWEEN_LINES = 20
_SECONDS_OF_PACE = 600  # to judge the time left by. Some units of work end together, after a minute's pause.


class Progress:
    """Notes and progress bars on standard error. Off a terminal, a bar becomes a plain line now and then."""

    def __init__(self, show: bool) -> None:
        self._console = Console(stderr=True, quiet=not show, markup=False, emoji=False, highlight=False, soft_wrap=True)
        self._warned: set[str] = set()

    def note(self, text: str) -> None:
        """Print one line."""
        self._console.print(text)

    def warn(self, text: str) -> None:
        """Print a warning, unless the same one has been printed already."""
        if text not in self._warned:
            self._warned.add(text)
            self._console.print(f"warning: {text}", style="yellow")

    @contextmanager
    def task(
        self, name: str, total: int, done: int = 0, seconds_left: Callable[[], float] | None = None
    ) -> Iterator[Advance]:
        """Show a progress bar while the `with` block runs.

        Args:
            name: What is being done.
            total: How many units of work there are.
            done: How many of them were done before, if the work is resumed.
            seconds_left: Gives the time to come, if the pace so far does not tell that.

        Yields:
            A function to call after each unit of work, with a few words on how it stands.
        """
        from rich import progress as bars  # slow to import, and most commands show no bar

        columns = (
            bars.TextColumn(name, markup=False),
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TextColumn("{task.description}", markup=False),
        )
        live = self._console.is_interactive and not self._console.quiet
        bar = bars.Progress(
            *columns,
            console=self._console,
            disable=not live,
            refresh_per_second=2,
            speed_estimate_period=_SECONDS_OF_PACE,
        )
        with bar:
            identifier = bar.add_task("", total=total, completed=done)
            state = bar.tasks[0]
            last_line = time.monotonic() - 0.8 * _SECONDS_BETWEEN_LINES  # so that the first line comes soon

            def advance(status: str) -> None:
                nonlocal last_line
                bar.update(identifier, advance=1)
                seconds = seconds_left() if seconds_left else state.time_remaining
                left = f"{timedelta(seconds=math.ceil(seconds))} left" if seconds and not state.finished else ""
                bar.update(identifier, description=f"{left}  {status}".strip())
                if not live and (state.finished or time.monotonic() - last_line > _SECONDS_BETWEEN_LINES):
                    self.note(f"{name} {state.completed}/{total}{', ' if left else ''}{left}  {status}".rstrip())
                    last_line = time.monotonic()

            yield advance
