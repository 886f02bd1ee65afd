"""Several processes under `torchrun`. The first runs the command and alone touches files; the others wait for work.

Without torchrun there is one rank, and nothing here loads torch.
"""

import atexit
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypeVar

from d2fab.errors import Diverged, InputError

if TYPE_CHECKING:
    from torch import Tensor
    from torch.distributed import ProcessGroup

Item = TypeVar("Item")
Result = TypeVar("Result")

_LONGEST_WAIT = timedelta(days=7)  # the others are idle while the first rank exports and measures


def launched() -> bool:
    return os.environ.get("WORLD_SIZE", "1") != "1" and {"RANK", "MASTER_ADDR", "MASTER_PORT"} <= os.environ.keys()


def is_follower() -> bool:
    return launched() and os.environ["RANK"] != "0"


def local_rank() -> int:
    return int(os.environ.get("LOCAL_RANK", 0))


@dataclass(frozen=True)
class Ranks:
    """This process among those that share a command."""

    number: int = 0
    count: int = 1
    unfinished: list[object] = field(default_factory=list, compare=False)  # jobs that the others are in

    @property
    def share(self) -> slice:
        """This rank's part of any sequence."""
        return slice(self.number, None, self.count)

    def sum(self, values: "Tensor") -> "Tensor":
        """Over all ranks, each of which must ask."""
        if self.count == 1:
            return values
        from torch import distributed

        total = values.detach().resolve_conj().to("cpu", copy=True).contiguous()
        distributed.all_reduce(total, group=_group())
        return total.to(values.device)

    def joined(self, rows: "Tensor", count: int) -> "Tensor":
        """All `count` rows, from each rank's `share` of them. No gradient passes."""
        whole = rows.new_zeros(count, *rows.shape[1:])
        whole[self.share] = rows.detach()
        return self.sum(whole)

    @contextmanager
    def enlisted(self, job: Callable[["Ranks"], object]) -> Iterator[None]:
        """The other ranks do `job`, while the first does its own part of the same work in the block."""
        if self.count == 1:
            yield
            return
        self.unfinished.append(_from_first(job))
        try:
            yield
        except Diverged:
            self.unfinished.pop()
            raise
        self.unfinished.pop()

    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item], finished: Callable[[Result], object]
    ) -> list[Result]:
        """On the first rank: `function` of each item, with the items dealt out. `finished` sees each result."""
        if not items:
            return []
        with self.enlisted(partial(_deal, function, items, None)):
            return _deal(function, items, finished, self)


ALONE = Ranks()


def lead(command: Callable[[Ranks], Result]) -> Result:
    """Run `command` on the first rank, with the others at its service. All return its result, or raise its error."""
    if not launched():
        return command(ALONE)
    group = _group()
    ranks = Ranks(group.rank(), group.size())
    if ranks.number:
        while not isinstance(message := _from_first(None), _Outcome):
            try:
                message(ranks)
            except Diverged:
                continue  # the first rank meets it too, and explains it
            except InputError as error:
                raise SystemExit(f"error: rank {ranks.number}: {error}") from None
    else:
        try:
            message = _Outcome(command(ranks), None)
        except InputError as error:
            if ranks.unfinished:
                raise  # the others would never hear of it; torchrun ends them once this one has gone
            message = _Outcome(None, error)
        _from_first(message)
    if message.error:
        raise message.error
    result: Result = message.result
    return result


@dataclass(frozen=True)
class _Outcome:
    result: Any
    error: InputError | None


def _deal(
    function: Callable[[Item], Result], items: Sequence[Item], finished: Callable[[Result], object] | None, ranks: Ranks
) -> list[Result]:
    results: list[Result] = []
    for start in range(0, len(items), ranks.count):
        own = [function(item) for item in items[start : start + ranks.count][ranks.share]]
        for result in (result for part in _from_all(own, ranks) for result in part):
            results.append(result)
            if finished:
                finished(result)
    return results


def _from_all(message: list[Result], ranks: Ranks) -> list[list[Result]]:
    messages = [message] * ranks.count
    if ranks.count > 1:
        from torch import distributed

        distributed.all_gather_object(messages, message, _group())
    return messages


def _from_first(message: object) -> Any:
    from torch import distributed

    distributed.broadcast_object_list(box := [message], 0, _group())
    return box[0]


@cache
def _group() -> "ProcessGroup":
    """Gloo serves GPUs too: what ranks exchange is small."""
    from torch import distributed

    if not distributed.is_initialized():
        distributed.init_process_group("gloo", timeout=_LONGEST_WAIT)
        atexit.register(distributed.destroy_process_group)
    group: ProcessGroup = distributed.new_group(backend="gloo", timeout=_LONGEST_WAIT)
    return group
