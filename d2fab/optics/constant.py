"""Things that are costly to make and never change, and so are kept. A copy or a pickle leaves them behind."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import torch
from torch import Tensor

Kept = TypeVar("Kept")

_one_thread_at_a_time = threading.RLock()  # solves that go on side by side share their gaps


class Constant:
    """A tensor on the CPU, with a copy for each processor and precision that has asked for it."""

    def __init__(self, values: Tensor) -> None:
        with torch.inference_mode(False):  # a later caller may need the values for a gradient
            self.values = values.clone() if values.is_inference() else values
        self._copies: dict[tuple[torch.device, torch.dtype], Tensor] = {}

    def __getstate__(self) -> dict[str, object]:
        """A network that is copied or saved must not take a GPU's memory with it."""
        return self.__dict__ | {"_copies": {}}

    def on(self, device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
        """Return the values on this processor. The result is shared, so it must not be changed in place."""
        kind = (device, dtype or self.values.dtype)
        if kind not in self._copies:
            with torch.inference_mode(False):  # a later caller may need the same copy for a gradient
                self._copies[kind] = self.values.to(*kind)
        return self._copies[kind]

    def like(self, other: Tensor) -> Tensor:
        """Return the values on the processor of `other`, and in its precision."""
        return self.on(other.device, other.dtype)


class Cache:
    """Keeps the `size` results that were used last, for as long as its owner lives."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._results: dict[Hashable, Any] = {}

    def __getstate__(self) -> dict[str, object]:
        """Compiled code cannot be copied, and all else is quicker to make again than to store."""
        return self.__dict__ | {"_results": {}}

    def get(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        """Return the result that is kept under `key`, or else call `make` and keep what it returns."""
        with _one_thread_at_a_time:
            if key in self._results:
                result = self._results.pop(key)
            else:
                with torch.inference_mode(False):  # a later caller may need the result for a gradient
                    result = make()
            self._results[key] = result
            if len(self._results) > self._size:
                del self._results[next(iter(self._results))]
        return result
