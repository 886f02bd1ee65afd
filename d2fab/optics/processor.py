"""Where light is simulated."""

from functools import cache

import torch

from d2fab.design.machine import Machine
from d2fab.errors import InputError
from d2fab.ranks import local_rank


@cache
def processor_of(machine: Machine) -> torch.device:
    """The ranks on one computer take its GPUs in turn, unless one is named."""
    name = machine.processor
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type != "cuda":
        return device
    if not (count := torch.cuda.device_count()):
        cause = "finds no GPU" if torch.version.cuda else "was built without CUDA"
        raise InputError(f"--device {name}: torch {torch.__version__} {cause}; use --device cpu, or mend that")
    if (device.index or 0) >= count:
        raise InputError(f"--device {name}: there is no such GPU; the last is cuda:{count - 1}")
    return torch.device("cuda", local_rank() % count if device.index is None else device.index)
