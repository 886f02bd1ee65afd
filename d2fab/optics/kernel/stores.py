"""Large blocks of memory for the kernel. They are reused, because fresh pages cost as much as the FFTs."""

import math
import weakref

import numpy as np
import torch
from torch import Tensor

_FLOAT_BYTES = 4
_HUGE_PAGE = 1 << 19  # floats, which is 2 MiB

_spare_stores: list[Tensor] = []


@torch.inference_mode(False)  # the memory outlives this call, and may next be written to outside that mode
def large_empty(floats: int) -> Tensor:
    """Return uninitialised memory that starts on a huge page, and so is aligned for any vector."""
    # Unlike torch, NumPy asks the system for huge pages, which are quicker.
    memory = np.empty(floats + 2 * _HUGE_PAGE, np.float32)
    start = -memory.ctypes.data // _FLOAT_BYTES % _HUGE_PAGE
    return torch.from_numpy(memory[start : start + floats])


class Loan:
    """Memory that is lent to another only when this object is gone.

    Attributes:
        memory: Uninitialised floats, in the given shape.
    """

    def __init__(self, *shape: int) -> None:
        floats = math.prod(shape)
        store = _spare_stores.pop() if _spare_stores else None
        if store is None or len(store) < floats:
            store = large_empty(floats * 3 // 2)  # room to grow: pages that are never touched cost nothing
        weakref.finalize(self, _keep_one, store)
        self.memory = store[:floats].view(shape)


def release_memory() -> None:
    """Give back what gradients have needed, once training is over."""
    _spare_stores.clear()


def _keep_one(store: Tensor) -> None:
    _spare_stores[:] = [store]
