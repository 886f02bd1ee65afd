"""The whole state of a training run, in a NumPy archive without pickle."""

import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from d2fab.runtime.saving import replacing

_OF_MEMORY = "memory."  # before the name of each of its arrays


@dataclass(frozen=True)
class Checkpoint:
    """All that a run needs to go on. Its random draws depend on the step's number alone, and need not be stored.

    Attributes:
        phase: The optimiser's parameter [layers, rows, cols]: the phase, or an angle in the paper's recipe.
        first_moment: Adam's running mean of the gradient.
        second_moment: Its running mean of the gradient's square.
        curve: The loss and the score of each step so far, as [steps, 2].
        memory: What the method carries from one step to the next.
        facts: The fields of the `Training` record that say how the run trains.
        solved: What the solves of Maxwell's equations have found so far.
    """

    phase: NDArray[np.float32]
    first_moment: NDArray[np.float32]
    second_moment: NDArray[np.float32]
    curve: NDArray[np.float64]
    memory: Mapping[str, NDArray[Any]]
    facts: dict[str, Any]
    solved: NDArray[np.complex64] = field(default_factory=lambda: np.zeros(0, np.complex64))

    @property
    def step(self) -> int:
        """How many steps have been taken."""
        return len(self.curve)

    def save(self, path: Path) -> None:
        """Write the state to a file."""
        arrays = vars(self) | {"facts": json.dumps(self.facts)}
        del arrays["memory"]
        save_arrays(path, arrays | {_OF_MEMORY + name: array for name, array in self.memory.items()})

    @classmethod
    def load(cls, path: Path) -> "Checkpoint | None":
        """Read the state from a file. Return None if there is none, or if it is damaged."""
        arrays = load_arrays(path)
        remembered = [name for name in arrays if name.startswith(_OF_MEMORY)]
        memory = {name.removeprefix(_OF_MEMORY): arrays.pop(name) for name in remembered}
        if arrays.keys() != {each.name for each in fields(cls)} - {"memory"}:
            return None
        facts = json.loads(str(arrays.pop("facts")))
        return cls(**arrays, facts=facts, memory=memory)


def save_arrays(path: Path, arrays: dict[str, Any]) -> None:
    """Write named arrays, so that a crash leaves either the old file or the new one."""
    with replacing(path) as file:
        np.savez(file, **arrays)


def load_arrays(path: Path) -> dict[str, Any]:
    """Read named arrays. Return none if there is no file, or if it is damaged."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            return dict(archive)
    except (OSError, ValueError, KeyError, EOFError, NotImplementedError, zipfile.BadZipFile):
        return {}
