"""The choice between a kernel and its plain reference."""

from collections.abc import Callable
from typing import Generic, TypeVar

import torch
from torch import Tensor

Plain = TypeVar("Plain")
Fused = TypeVar("Fused")


class Engines(Generic[Plain, Fused]):
    """Two ways to do one thing. The kernel is compiled when it is first needed.

    Args:
        plain: The way in plain torch.
        compile_kernel: Returns the kernel, or None if there can be none.
    """

    def __init__(self, plain: Plain, compile_kernel: Callable[[], Fused | None]) -> None:
        self._plain = plain
        self._compile_kernel = compile_kernel
        self._fused: Fused | None = None

    def __getstate__(self) -> dict[str, object]:
        """Compiled code cannot be copied."""
        return self.__dict__ | {"_fused": None}

    def suited_to(self, values: Tensor) -> Plain | Fused:
        """Return the kernel for single precision on the CPU, if it compiles, and plain torch otherwise."""
        if values.device.type != "cpu" or values.dtype.to_complex() != torch.complex64:
            return self._plain
        self._fused = self._fused or self._compile_kernel()
        return self._fused or self._plain
