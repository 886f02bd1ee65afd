"""The errors that d2fab raises on purpose. Users are meant to see only an `InputError`; others become one."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

# torch has no class for most of these: it raises a RuntimeError, in the words of whatever asked for the memory.
_NO_MEMORY_ON_CPU = re.compile(
    "DefaultCPUAllocator: (can't allocate|not enough) memory"  # on Linux and macOS, and on Windows
    "|DFTI ERROR: Not enough memory"  # MKL's Fourier transforms
    "|Could not allocate memory"  # a tensor's own sizes
    "|std::bad_alloc|bad allocation"  # any C++ code, by GCC's or Clang's library, and by Microsoft's
)
_NO_MEMORY_ON_GPU = re.compile(
    "(CUDA|HIP)( error:| driver error:)? out of memory"  # torch.OutOfMemoryError, and the runtime's own
    "|(CUFFT|CUBLAS_STATUS|CUSOLVER_STATUS)_ALLOC_FAILED"
)


class InputError(Exception):
    """Bad input. The message names the file, the key where there is one, and the fix."""


class Untrainable(ArithmeticError):
    """Training has no gradient to follow, on every rank at once. `key` is the design's key that is to blame."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(problem)
        self.key = key


class Unsolved(InputError):
    """The iteration for Maxwell's equations has stalled, so that there is no figure to give."""

    def __init__(self, residual: float, sweeps: int) -> None:
        super().__init__(
            f"Maxwell's equations did not converge: a plate's residual is still {residual:.2g} after {sweeps} sweeps. "
            "Light rings for long in a clear material of high index; use the thick model alone, "
            "with check.maxwell = false and train.solves = 0"
        )


class Unexplained(InputError):
    """Measurements that can be read, but that no bench without a blunder explains."""


@contextmanager
def refusing_lack_of_memory() -> Iterator[None]:
    """Turn a lack of memory, in Python, NumPy or torch, into an `InputError`. It also serves as a decorator."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, MemoryError) or _NO_MEMORY_ON_CPU.search(str(error)):
            problem = "the computer ran out of memory; close other programs"
        elif _NO_MEMORY_ON_GPU.search(str(error)):
            problem = "the GPU ran out of memory; use --device cpu"
        else:
            raise
        raise InputError(
            f"{problem}, give a smaller --memory, or use fewer layers.pixels. "
            "Any checkpoint is kept, and the same design resumes from it"
        ) from None
