"""What the schema's complaints mean for the author of a design."""

import difflib
import re
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic_core import ErrorDetails

from d2fab.design import kinds
from d2fab.design.tree import keys_at
from d2fab.design.values import KeyProblem

# What to write for a list, by its dotted key or else by the last part of that.
_LIST_SHAPES = {
    "tilt": "one angle, or [towards x, towards y]",
    "device.pixels": "[rows, cols]",
    "offset": "[rows down, columns right] in the device's pixels",
    "carrier": 'one period, such as "64 um", or [along x, y]',
    "frames.samples": "a list of at most 1,000 test pictures' numbers, such as [0, 1, 2]",
    "classes": 'a list of two or more names, such as ["cat", "dog"]',
    "bed": "one length, or [x, y, z]",
    "pixels": "one number, or [rows, cols]",
    "count": "one number, or [rows, cols]",
    "cell": "one number, or [rows, cols]",
    "spacing": "one length, or a list of them",
    "thickness": '[bottom, top], such as ["0.66 lambda", "auto"]',
    "positions": 'a list of [x, y], such as [["-5 mm", "0 mm"], ["5 mm", "0 mm"]]',
}

# Other words for the keys of [material], by how they begin.
_MATERIAL_HINTS = {
    "absor|atten|loss$|α": "alpha? That is the absorption coefficient of the power, in 1/cm",
    "k$|κ|extinc|imag": "kappa? That is the imaginary part of the index",
    "index|refract|n_?real": "n?",
    "tan|loss_?tan": "kappa? For a small loss tangent, kappa = n tan(delta) / 2",
}


def explain(error: ErrorDetails, values: Mapping[str, Any]) -> tuple[str, str]:
    """Return the dotted key that one of pydantic's errors is about, and what to do about it.

    Args:
        error: The error.
        values: The raw tables that were validated.
    """
    place = error["loc"]
    keys = [part for part in place if isinstance(part, str)]
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, KeyProblem):
        keys.append(cause.key)
    message = _advice(error, keys, values) if cause is None else str(cause)
    if item := _item_number(place, values):
        message = f"item {item}: {message}"
    if len(place) > 1 and place[0] == "elements":
        message = f"element {int(place[1]) + 1}: {message}"
    return ".".join(keys), message


def is_follow_on(error: ErrorDetails) -> bool:
    """Tell whether a list is called too short only because pydantic does not count its mistaken items."""
    return error["type"] == "too_short" and len(error["input"]) >= error["ctx"]["min_length"]


def _item_number(place: Sequence[str | int], values: Mapping[str, Any]) -> int | None:
    """Return which item of a list is at this place, counted from 1, or None if the author wrote no such item."""
    inner: Any = values
    for depth, step in enumerate(place):
        if isinstance(step, str):
            inner = inner.get(step) if isinstance(inner, Mapping) else None
        elif not isinstance(inner, list) or step >= len(inner):
            return None
        elif place[:depth] == ("elements",):  # these are tables, which `explain` numbers itself
            inner = inner[step]
        else:
            return step + 1
    return None


def _advice(error: ErrorDetails, keys: list[str], values: Mapping[str, Any]) -> str:
    kind = error["type"]
    is_in_list = isinstance(error["loc"][-1], int)
    if kind == "extra_forbidden":
        return _unknown_key(keys, keys_at(error["loc"][:-1], values))
    if kind in ("tuple_type", "too_long", "too_short") or (kind == "missing" and is_in_list):
        return f"{error['input']!r} has the wrong shape; write {_list_shape(error, keys)}"
    if kind == "missing":
        if keys == ["substrate", "n"]:
            return "is missing; add it, or give substrate.name or substrate.file"
        has_example = keys[0] not in ("elements", "target", "substrate")
        return "is missing; add it (`d2fab init` prints an example)" if has_example else "is missing; add it"
    if kind == "model_type":
        return _not_a_table(keys)
    message = f"{error['msg'].replace('Input should', 'must')}, not {error['input']!r}"
    is_quoted = isinstance(error["input"], str) and re.fullmatch(r"[-+.\d]+|true|false", error["input"])
    if is_quoted and kind in ("int_type", "float_type", "bool_type"):
        message += "; remove the quotes"
    return message


def _list_shape(error: ErrorDetails, keys: list[str]) -> str:
    """Say how to write a list. One that this module does not know is described by its limit."""
    if shape := _LIST_SHAPES.get(".".join(keys)) or _LIST_SHAPES.get(keys[-1]):
        return shape
    limits = error.get("ctx", {})
    if "min_length" in limits:
        return f"a list of {limits['min_length']} or more"
    if "max_length" in limits:
        return f"a list of at most {limits['max_length']}"
    return "a list in square brackets, with commas between its items"


def _not_a_table(keys: list[str]) -> str:
    if keys[0] == "export" and len(keys) < 3:
        *others, last = (f"[export.{name}]" for name in kinds.FORMATS)
        return f"must be a table; write {', '.join(others)} or {last} for just the formats that you want"
    table = ".".join(keys)
    return f"must be a table; write [{table}] on a line of its own, with its keys below, or --set {table}.KEY=..."


def _unknown_key(keys: list[str], known: list[str]) -> str:
    *parents, name = keys
    if name == "base":
        return "belongs at the top of the file, above the first [table]"
    if parents in (["material"], ["substrate"]):
        for pattern, hint in _MATERIAL_HINTS.items():
            if re.match(pattern, name.lower()):
                return f"unknown key; did you mean {hint}"
    if not parents:
        known = [*known, "base"]
    if close := difflib.get_close_matches(name.lower(), known, n=1):
        return f"unknown key; did you mean {close[0]}?"
    return f"unknown key; remove it, or use one of: {', '.join(known)}"
