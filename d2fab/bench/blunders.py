"""The common blunders of mounting, each as a model of the bench that has it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, permutations

from d2fab.bench.model import BenchModel
from d2fab.bench.orientations import ORIENTATIONS
from d2fab.design.bench import BenchErrors

Blunder = tuple[str, BenchModel]  # a sentence that names it, and the bench with it

_MOST_TO_PERMUTE = 4  # layers. Of more, only pairs are exchanged, and the whole order reversed.


def blunders_of(model: BenchModel) -> list[Blunder]:
    """Return every blunder that these layers could have, one at a time."""
    return [*_lying_wrongly(model), *_missing(model), *_out_of_order(model), *_wrong_sign(model)]


def _lying_wrongly(model: BenchModel) -> Iterator[Blunder]:
    word = model.geometry.hardware.layer_word
    layers = range(model.geometry.layers)
    groups = {f"{word.capitalize()} {layer + 1}": [layer] for layer in layers}
    if len(layers) > 1:
        groups[f"Every {word}"] = list(layers)
    for subject, group in groups.items():
        for orientation in ORIENTATIONS:
            moved = orientation.apply(model.thickness[group])
            if moved.shape[1:] == model.thickness.shape[1:]:  # an oblong plate does not fit its holder sideways
                thickness = model.thickness.copy()
                thickness[group] = moved
                yield (
                    f"{subject} is {orientation.words}, as seen from the detectors.",
                    replace(model, thickness=thickness),
                )


def _missing(model: BenchModel) -> Iterator[Blunder]:
    word = model.geometry.hardware.layer_word.capitalize()
    aside = "" if model.geometry.hardware.has_relief else ", or shows nothing"
    for layer in range(model.geometry.layers):
        if layer not in model.absent:
            yield f"{word} {layer + 1} is missing{aside}.", model.without(layer)


def _out_of_order(model: BenchModel) -> Iterator[Blunder]:
    word = model.geometry.hardware.layer_word
    right = tuple(range(model.geometry.layers))
    if len(right) <= _MOST_TO_PERMUTE:
        orders = set(permutations(right))
    else:
        orders = {right[::-1], *(tuple({a: b, b: a}.get(n, n) for n in right) for a, b in combinations(right, 2))}
    for order in sorted(orders - {right}):
        numbers = ", ".join(str(layer + 1) for layer in order)
        sentence = f"The {word}s are out of order: from the object on, they stand as {numbers}."
        yield sentence, replace(model, thickness=model.thickness[list(order)])


def _wrong_sign(model: BenchModel) -> Iterator[Blunder]:
    """A stroke of −1 in the place of +1 gives each grey the opposite delay."""
    geometry = model.geometry
    if geometry.hardware.has_relief or model.implied:
        return
    keys = sorted({f"panel{tile.panel + 1}.stroke" for tile in geometry.tiles}) or ["depth_scale"]
    cure = "Run `d2fab export` with the other export.slm.sign."
    yield (
        f"The modulator's phase has the wrong sign. {cure}",
        replace(model, implied=BenchErrors.of(dict.fromkeys(keys, -2))),
    )
    for number, key in enumerate(keys if len(keys) > 1 else (), start=1):
        sentence = f"The phase of modulator {number} has the wrong sign. Look at its driver's settings."
        yield sentence, replace(model, implied=BenchErrors.of({key: -2}))
