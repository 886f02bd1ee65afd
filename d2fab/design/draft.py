"""A design with mistakes in it, patched up so that its data and its geometry can be checked in the same run.

A mistaken key is dropped, or given a stand-in if it is required. A later complaint is then worth showing only if
the check that made it reads none of those keys.
"""

import copy
import difflib
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from d2fab.design.messages import explain, is_follow_on
from d2fab.design.schema import Design
from d2fab.design.tree import every_key
from d2fab.design.values import Context

_STAND_INS: dict[str, object] = {
    "name": "draft",
    "light": {},
    "light.wavelength": "1 mm",
    "material": {},
    "material.n": 1.5,
    "layers": {},
    "layers.count": 1,
    "layers.pixels": 64,
    "layers.pitch": "1 lambda",
    "layers.spacing": "100 lambda",
    "layers.thickness": ["1 lambda", "auto"],
    "input": {},
    "input.dataset": "mnist",
    "input.size": "32 lambda",
}
# If one of these is misspelt, the keys that it would make needless are not also said to be missing.
_MAKES_NEEDLESS = {
    "light.frequency": ("light.wavelength",),
    "light.spectrum": ("light.wavelength",),
    "material.name": ("material.n",),
    "material.file": ("material.n",),
    "substrate.name": ("substrate.n",),
    "substrate.file": ("substrate.n",),
    "device": ("material", "layers.pitch", "layers.thickness"),
    "device.name": ("device.pixels", "device.pitch"),
    "target": ("input.dataset",),
}
_MOST_ROUNDS = 6  # a patch can bring another complaint to light, as dropping material.name does of material.n

# What the checks that blame a key can read. A table stands for all its keys.
_DATA = ("input.dataset", "input.classes", "target")
_UNITS = ("light.wavelength", "light.frequency", "device")  # they give "lambda", and a device's default pitch
_GRID = (*_UNITS, "layers.pixels", "layers.pitch")
_PLATES = (
    *_UNITS,
    *(f"material.{key}" for key in ("n", "n_medium", "name", "file")),
    *(f"layers.{key}" for key in ("count", "thickness", "bits", "substrate", "print_layer")),
    "substrate",
    "process.name",
    "process.layer_height",
)
_READS = {
    **dict.fromkeys(_DATA, _DATA),
    "detectors": (*_GRID, *_DATA, "detectors", "input.size"),
    "layers.pitch": _GRID,
    "layers.pixels": (*_GRID, "layers.count"),
    "layers.spacing": _PLATES,
    "material.kappa": (*_PLATES, "material.alpha"),
    "substrate.kappa": (*_PLATES, "material.kappa", "material.alpha"),
    "elements": (*_PLATES, "layers.spacing", "unitary"),
    "light.tilt": (*_UNITS, "layers.pitch", "material.n_medium"),
}
# Any other check is taken to read every key but these.
_READ_BY_NONE = (
    "name",
    "seed",
    *(f"train.{key}" for key in ("steps", "method", "modes", "batch", "learning_rate", "samples", "efficiency")),
    *(f"check.{key}" for key in ("draws", "full_draws", "curve_draws")),
    *(f"check.{key}" for key in ("required", "required_accuracy", "required_yield")),
)


@dataclass
class Draft:
    """What could be read of a design.

    Attributes:
        design: The design, patched if there are problems. None if no patch would do.
        problems: Each mistake's dotted key, and what to do about it.
        doubtful: The keys and tables that may not be as their author meant. "" is the whole design.
    """

    design: Design | None = None
    problems: list[tuple[str, str]] = field(default_factory=list)
    doubtful: set[str] = field(default_factory=set)

    def can_judge(self, key: str) -> bool:
        """Tell whether a complaint about this key of the patched design holds for the author's too."""
        reads = _READS.get(key) or _READS.get(key.partition(".")[0])
        if any(_overlap(doubt, each) for doubt in self.doubtful for each in (key, *(reads or ()))):
            return False
        return reads is not None or self.doubtful.issubset(_READ_BY_NONE)


def draft_design(values: dict[str, Any], context: Context) -> Draft:
    """Validate a design's raw tables, patching them until they pass."""
    draft = Draft()
    values = copy.deepcopy(values)
    for _ in range(_MOST_ROUNDS):
        try:
            draft.design = Design.model_validate(values, context=context)
            break
        except ValidationError as error:
            errors = {explain(each, values): each["type"] for each in error.errors() if not is_follow_on(each)}
        _note_and_patch(draft, values, errors)
    return draft


def _note_and_patch(draft: Draft, values: dict[str, Any], errors: dict[tuple[str, str], str]) -> None:
    """Add one round of errors to the draft, and patch their keys.

    Args:
        draft: What is known so far.
        values: The raw tables, which are changed.
        errors: Pydantic's type of each error, by its (dotted key, message).
    """
    unknown = {key for (key, _), kind in errors.items() if kind == "extra_forbidden"}
    meant = {each for key in unknown for each in _meant_by(key)}
    needless = {key for giver in meant for key in _MAKES_NEEDLESS.get(giver, ())}
    for key, text in errors:
        is_echo = key in needless and text.startswith("is missing")
        if draft.can_judge(key) and not is_echo:
            draft.problems.append((key, text))
    draft.doubtful |= meant
    # The elements are one list, which is dropped whole.
    for key in dict.fromkeys("elements" if key.startswith("elements.") else key for key, _ in errors):
        changed = _patch(values, key)
        if key not in unknown or changed != key:
            draft.doubtful.add(changed)


def _patch(values: dict[str, Any], key: str) -> str:
    """Replace or drop a dotted key. If it is absent, drop the table that needs it. Return the changed key."""
    *parents, leaf = key.split(".")
    table: Any = values
    for parent in parents:
        table = table.get(parent) if isinstance(table, dict) else None
    if not isinstance(table, dict):
        return ""
    if key in _STAND_INS and table.get(leaf) != _STAND_INS[key]:
        table[leaf] = copy.copy(_STAND_INS[key])
    elif leaf in table:
        del table[leaf]
    elif parents:
        return _patch(values, ".".join(parents))
    return key


def _meant_by(unknown: str) -> list[str]:
    """Return the keys that an unknown one may stand for, whether it is misspelt or under the wrong table."""
    table, _, leaf = unknown.rpartition(".")
    keys = [key.rpartition(".") for key in every_key()]
    siblings = [name for parent, _, name in keys if parent == table]
    misspelt = [f"{table}.{name}".lstrip(".") for name in difflib.get_close_matches(leaf.lower(), siblings)]
    misplaced = [f"{parent}{dot}{name}" for parent, dot, name in keys if name == leaf.lower()]
    return (misspelt or [table]) + misplaced


def _overlap(first: str, second: str) -> bool:
    """Tell whether two dotted keys are the same, or one is a table that holds the other."""
    return not first or f"{first}.".startswith(f"{second}.") or f"{second}.".startswith(f"{first}.")
