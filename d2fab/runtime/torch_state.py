"""torch's global settings, which a user's program may have changed before it calls d2fab."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


def leave_idle_cores_to_the_kernel() -> None:
    """Let torch's threads sleep soon after their work. It has an effect only before torch is imported.

    They would otherwise spin for milliseconds, on the cores that the kernel's own threads need next.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "10000")


@contextmanager
def torch_defaults() -> Iterator[None]:
    """Work in single precision and with gradients, and then put the caller's settings back. It is also a decorator."""
    if "torch" not in sys.modules:  # then nothing has been changed, and importing it would cost seconds
        yield
        return
    import torch

    callers_dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.inference_mode(False), torch.enable_grad():
            yield
    finally:
        torch.set_default_dtype(callers_dtype)
