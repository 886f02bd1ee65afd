"""Turn each of the user's own fields into its partner."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from d2fab.data.npy import StoredArray, arrays_in
from d2fab.design.values import KeyProblem, PathText
from d2fab.errors import InputError
from d2fab.tasks import pairs
from d2fab.tasks.pairs import MOST_PAIRS, Pairs, with_unit_power

if TYPE_CHECKING:
    from d2fab.design.geometry import Geometry
    from d2fab.design.schema import Design

_KEYS = ("inputs", "outputs")
_PAIRS_A_LAYER = 2  # a rule of thumb, for fields that have no structure in common


class Fields(Pairs):
    """The target is the shape of the file's arrays, with a row for each pair. The fields stay in the file."""

    purpose = "turns fields into others"
    path_keys = ("fields",)

    fields: PathText = Field(
        description="a .npz file with the arrays `inputs` and `outputs`, each `[count, rows, cols]` on the layers' "
        f"pixels, of up to {MOST_PAIRS} pairs and 500 MB"
    )

    def read_target(self, seed: int) -> NDArray[Any]:
        """Return the rows and columns of each pair."""
        inputs, _ = self._pairs()
        return np.tile(inputs.shape[1:], (len(inputs), 1))

    def inputs(self, geometry: Geometry) -> NDArray[Any]:
        """Return the file's inputs."""
        return self._pairs()[0]

    def outputs(self, geometry: Geometry) -> pairs.Fields:
        """Return the file's outputs."""
        return self._pairs()[1]

    def with_inputs(self, geometry: Geometry, target: NDArray[Any] | None) -> Geometry:
        """Refuse fields that are not on the layers' pixels."""
        if target is None:
            return geometry
        if (shape := tuple(target[0].tolist())) != geometry.grid.shape:
            problem = f"its fields have {list(shape)} samples, and the layers {list(geometry.grid.shape)} pixels"
            raise KeyProblem("target.fields", f"{problem}; resample them, or set layers.pixels = {list(shape)}")
        return geometry

    def input_count(self, geometry: Geometry) -> int:
        """Count the pairs. A build opens without its file, and is then sized for one."""
        return len(self._pairs()[0]) if Path(self.fields).is_file() else 1

    def sizes(self, design: Design, geometry: Geometry) -> dict[str, str]:
        """Say where the inputs come from."""
        return {"inputs": f"the fields of {Path(self.fields).name}"}

    def subject(self, geometry: Geometry) -> str:
        """Count the pairs."""
        count = self.input_count(geometry)
        return f"{count} pairs of fields" if count > 1 else "a pair of fields"

    def achievement(self, geometry: Geometry) -> str:
        """Say what the layers do."""
        return "turn the fields into their partners"

    def advice(self, design: Design, geometry: Geometry) -> Iterator[str]:
        """Warn of pairs that no passive optics joins, or that are too many for the layers."""
        if not Path(self.fields).is_file():
            return
        yield from self._beyond_passive_optics(design, geometry)
        count = self.input_count(geometry)
        if count > max(_PAIRS_A_LAYER * (geometry.layers - 1), 1):
            yield (
                f"target.fields: {count} pairs are many for {geometry.layers} layers, so expect a high loss; about "
                f"{-(-count // _PAIRS_A_LAYER) + 1} layers suit them"
            )

    def _pairs(self) -> tuple[pairs.Fields, pairs.Fields]:
        path = Path(self.fields)
        try:
            return _read(path, path.stat().st_mtime_ns)
        except InputError as error:
            raise KeyProblem("target.fields", str(error)) from None


@lru_cache(1)
def _read(path: Path, saved_at: int) -> tuple[pairs.Fields, pairs.Fields]:
    """What is remembered of the file ends when it is saved again."""
    stored = {key.lower(): array for key, array in arrays_in(path).items()}
    if not set(_KEYS) <= set(stored):
        raise InputError(f"{path} holds {list(stored)}; save it as numpy.savez(file, inputs=..., outputs=...)")
    inputs, outputs = (_fields(stored[key]) for key in _KEYS)
    if inputs.shape != outputs.shape:
        shapes = f"inputs of {list(inputs.shape)} and outputs of {list(outputs.shape)}"
        raise InputError(f"{path} has {shapes}; give both the same shape")
    return inputs, outputs


def _fields(stored: StoredArray) -> pairs.Fields:
    values = stored.whole()
    if values.ndim == 2:  # a single pair
        values = values[None]
    if values.ndim != 3 or not values.size or len(values) > MOST_PAIRS:
        raise InputError(
            f"{stored} has the shape {list(values.shape)}; give [count, rows, cols], for 1 to {MOST_PAIRS}"
        )
    if values.dtype.kind not in "buifc" or not np.isfinite(values).all():
        raise InputError(f"{stored} holds something other than finite numbers; save real or complex amplitudes")
    is_dark = ~values.any((1, 2))
    if is_dark.any():
        raise InputError(f"{stored}[{is_dark.argmax()}] is dark everywhere; leave that pair out")
    return with_unit_power(values.astype(np.complex128))
