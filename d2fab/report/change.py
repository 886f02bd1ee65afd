"""The one change that would help a build most, chosen from its own evidence.

Each remedy looks at one kind of evidence. It returns a change that is valid for the design, or None. A presenter lists
the remedies of its family with the gravest first, and the first that returns a change is the advice.
"""

import json
import math
from collections.abc import Callable, Iterable

import numpy as np

from d2fab.design.detectors import place_detectors
from d2fab.design.process import ERROR_KEYS, ORDINARY_SOURCE_POWER, Process
from d2fab.design.schema import Check
from d2fab.design.units import short_power, short_quantity
from d2fab.design.values import KeyProblem
from d2fab.report.evidence import Evidence
from d2fab.report.model import Change, given
from d2fab.report.origin import IN_PYTHON
from d2fab.report.tables import NOTABLE_LOSS

Value = bool | int | float | str
Remedy = Callable[[Evidence], Change | None]

_FEWEST_STEPS = 200  # with which the example designs learn
_FEWEST_EPOCHS = 10
_LEAST_PROGRESS = 0.15  # the share of the shortfall from a perfect score that the last quarter of a run must remove
_OVERFIT = 0.01  # a lead of the training pictures over the held-out ones, beyond which more steps gain little
_POWER_MARGIN = 3  # the least power leaves nothing for the other errors
_EFFICIENCY_WEIGHT = 0.2
_MOST_EFFICIENCY_WEIGHT = 1
_SAME_ERROR = 1.5  # an error up to so many times the one that was trained against needs no new training
_SMOOTHNESS = 0.1
_MOST_LAYERS = 8  # beyond which another layer gains little
_NEARLY_PERFECT = 0.99  # of the way from chance to a perfect score


def best_change(evidence: Evidence, remedies: Iterable[Remedy]) -> Change | None:
    """Return the change of the first remedy that has one."""
    return next(filter(None, (remedy(evidence) for remedy in remedies)), None)


def sentence(change: Change) -> str:
    """Write a change as the last line of a verdict, with its setting ready to be pasted."""
    if change.command == IN_PYTHON:
        value = repr(change.value) if isinstance(change.value, bool) else json.dumps(change.value)
        action = f'call `{IN_PYTHON}` with `overrides={{"{change.key}": {value}}}`'
    elif change.key is None:
        action = f"run `{change.command}`"
    else:
        value = change.value if isinstance(change.value, str) else json.dumps(change.value)
        action = f"run `{change.command}` with `--set {_quoted(f'{change.key}={value}')}`"
    return f"Best change: {action}, {change.reason}."


def _quoted(setting: str) -> str:
    """Every shell takes double quotes, where Windows' would keep single ones."""
    return f'"{setting}"' if " " in setting else setting


# What keeps the figures from describing a part that can be made


def mend_rule(evidence: Evidence) -> Change | None:
    """Take the setting that mends a broken design rule."""
    for rule in evidence.report.rules:
        if rule.binding and rule.setting:
            return _new_layers(evidence, *rule.setting, "to keep the design rule")
    return None


def write_files(evidence: Evidence) -> Change | None:
    """Write files again that are missing or have changed."""
    return Change(command="d2fab export", reason="to write the files again") if evidence.altered else None


def fit_surrounds(evidence: Evidence) -> Change | None:
    """Add the surrounds, if the bench has none and that costs accuracy."""
    if evidence.gain_from_surrounds <= NOTABLE_LOSS:
        return None
    name = given(evidence.headline.export)
    settings = evidence.design.export.formats()[name]
    key = next(key for key in type(settings).model_fields if key.startswith("surround"))
    return Change(command="d2fab export", key=f"export.{name}.{key}", value=True, reason="to block the stray light")


def simulate_depth(evidence: Evidence) -> Change | None:
    """Simulate the plates' relief, if no figure allows for it."""
    if not evidence.depth_is_untested or evidence.falls_short:
        return None
    return _check("check.thick", True, "to see what real plates do")


def train_for_depth(evidence: Evidence) -> Change | None:
    """Train as thick plates the layers that only work as thin masks."""
    if not evidence.loses_to_depth:
        return None
    if not evidence.origin.plate_model_is_known:
        return adapt_layers(evidence)
    return _new_layers(evidence, "train.model", "thick", "to train for the plates' depth")


def adapt_layers(evidence: Evidence) -> Change | None:
    """Adapt layers that came from a file, unless that has been tried."""
    imported = evidence.report.imported
    if evidence.origin.plate_model_is_known or given(imported).adaptation:
        return None
    return Change(command=evidence.origin.command, reason="to train the layers briefly for the part as it is made")


def train_for_frames(evidence: Evidence) -> Change | None:
    """Train again, and for a smoother phase, if a panel's whole frames do worse than its layers alone."""
    if not evidence.loses_to_frames:
        return None
    smoothness = min(max(2 * float(evidence.design.train.smoothness), _SMOOTHNESS), 100)
    return _training(evidence, "train.smoothness", smoothness, "to train for the frames as they are")


def make_up_for_plates(evidence: Evidence) -> Change | None:
    """Retrain the other plates, if the measured ones cost accuracy and any are left."""
    measured = evidence.report.measured
    if measured is None or evidence.loss_to(given(measured.score)) <= NOTABLE_LOSS:
        return None
    if len({scan.plate for scan in (*measured.plates, *evidence.report.kept)}) == evidence.geometry.layers:
        return None
    return Change(command="d2fab retrain", reason="with the same scans, so that the other plates make up for these")


def simulate_errors(evidence: Evidence) -> Change | None:
    """Draw some stacks with errors, if none was drawn."""
    if evidence.tolerance.draws or evidence.falls_short:
        return None
    return _check("check.draws", Check().draws, "to see whether it survives its errors")


# Layers that have learnt too little


def invert_objects(evidence: Evidence) -> Change | None:
    """Invert pictures that come out dark on a pale ground, if the score falls short."""
    if not evidence.falls_short or not any(text.startswith("input.invert") for text in evidence.report.data_warnings):
        return None
    return _new_layers(evidence, "input.invert", not evidence.design.input.invert, "for a dark ground")


def balance_classes(evidence: Evidence) -> Change | None:
    """Weigh the classes alike, if a rare one is seldom found."""
    if not evidence.neglects_a_class or evidence.design.train.balance or evidence.origin.own_weights:
        return None
    return _training(evidence, "train.balance", True, "so that rare classes count as much")


def if_short(remedy: Remedy) -> Remedy:
    """Return a remedy that speaks only if the score without errors is not good enough."""
    return lambda evidence: remedy(evidence) if evidence.falls_short else None


def train_longer(evidence: Evidence) -> Change | None:
    """Double the steps, if the run was very short or the score was still improving as it ended."""
    training = evidence.report.training
    if training is None or _is_nearly_perfect(evidence):
        return None
    if training.steps >= _FEWEST_STEPS / 2 and not _was_still_learning(evidence):
        return None
    steps = max(2 * evidence.design.train.steps, _FEWEST_STEPS)
    reason = "since it was still learning" if training.steps else "since it has had no training"
    return _training(evidence, "train.steps", steps, reason)


def more_epochs(evidence: Evidence) -> Change | None:
    """Double a digital network's epochs, if the run was very short or it was still improving as it ended."""
    epochs = given(evidence.design.unitary).epochs
    if _is_nearly_perfect(evidence) or (epochs >= _FEWEST_EPOCHS and not _was_still_learning(evidence)):
        return None
    return _new_layers(evidence, "unitary.epochs", max(2 * epochs, _FEWEST_EPOCHS), "since it was still learning")


def more_starts(evidence: Evidence) -> Change | None:
    """Start a digital network from more random weights, since one start can end in a local minimum."""
    starts = given(evidence.design.unitary).starts
    return _new_layers(evidence, "unitary.starts", min(2 * starts + 2, 100), "to keep the best of more starts")


def fewer_pinholes(evidence: Evidence) -> Change | None:
    """Open every pixel of a digital network's masks, if light cannot reach the pixels that it wants lit."""
    if not evidence.has_dark_pixels or given(evidence.design.unitary).fill == 1:
        return None
    return _new_layers(evidence, "unitary.fill", 1.0, "so that light reaches every pixel")


def use_differential_detectors(evidence: Evidence) -> Change | None:
    """Give each class a second detector, if there is room for them in the same field."""
    design = evidence.design
    if design.detectors.scheme != "standard" or _is_nearly_perfect(evidence) or not _has_room_for_pairs(evidence):
        return None
    if design.train.recipe == "paper":  # such a design is there to be compared
        return None
    return _new_layers(evidence, "detectors.scheme", "differential", "for two detectors a class")


def add_layer(evidence: Evidence) -> Change | None:
    """Add a layer, unless the design lists its gaps, places elements in them, or must fit on one panel."""
    design = evidence.design
    if len(design.layers.spacing) > 1 or design.elements or design.device or design.layers.count >= _MOST_LAYERS:
        return None
    return _new_layers(evidence, "layers.count", design.layers.count + 1, "for more freedom to fit the task")


def train_on_stencils(evidence: Evidence) -> Change | None:
    """Train on a larger share of stencils, if they score well below the grey pictures."""
    share = evidence.design.train.stencils
    if not evidence.stencils_fall_short or share == 1:
        return None
    more = 1.0 if share != "auto" and share >= 0.5 else 0.5
    return _training(evidence, "train.stencils", more, "to train on more stencils")


# Light and errors


def use_stronger_source(evidence: Evidence) -> Change | None:
    """Name a source that is strong enough, if the stated one is not and an ordinary one would be."""
    if not evidence.signal_is_weak:
        return None
    least = given(evidence.report.signal).least_source_power
    if not least or least > ORDINARY_SOURCE_POWER:
        return None
    return _source_for(least)


def train_for_light(evidence: Evidence) -> Change | None:
    """Reward light more, if no ordinary source is strong enough. Failing that, name the source that is."""
    if not evidence.signal_is_weak:
        return None
    weight = evidence.design.train.efficiency
    more = _EFFICIENCY_WEIGHT if weight == "auto" else max(2 * weight, _EFFICIENCY_WEIGHT)
    can_reward = more <= _MOST_EFFICIENCY_WEIGHT and not evidence.origin.own_weights
    if can_reward:
        return _training(evidence, "train.efficiency", more, "for more light on the detectors")
    least = given(evidence.report.signal).least_source_power
    return _source_for(least) if least else None


def train_against_errors(evidence: Evidence) -> Change | None:
    """Train against the errors of [process], if the yield is low and training saw none, or far smaller ones."""
    if not evidence.errors_cost_yield:
        return None
    design = evidence.design
    trained = design.train.errors
    if isinstance(trained, Process) and evidence.report.training and _covers(trained, design.process):
        return None
    return _training(evidence, "train.errors", True, "to train against these errors")


def tighten_error(evidence: Evidence) -> Change | None:
    """Bring the worst error down to half of its limit, or to half of its size if that is less."""
    if not evidence.errors_cost_yield:
        return None
    if not evidence.tolerance.errors:
        return _check("check.curve_draws", Check().curve_draws, "to find the error that costs most")
    for error in evidence.tolerance.errors:
        if error.size and error.limit:
            size = _two_digits(min(error.size, error.limit) / 2, error.unit)
            value = short_quantity(size, error.unit) if error.unit else size
            return _check(f"process.{error.key}", value, "if your bench can hold that")
    return None


def drop_shortcut(evidence: Evidence) -> Change | None:
    """Simulate every stack in full, if the shortcut was far off."""
    if evidence.shortcut_error <= NOTABLE_LOSS:
        return None
    return _check("check.full_draws", evidence.tolerance.draws, "for a yield without the shortcut")


def _check(key: str, value: Value, reason: str) -> Change:
    return Change(command="d2fab check", key=key, value=value, reason=reason)


def _source_for(least: float) -> Change:
    power = short_power(_two_digits(_POWER_MARGIN * least, "W"))
    return _check("process.source_power", power, "and use a source that strong")


def _new_layers(evidence: Evidence, key: str, value: Value, reason: str) -> Change | None:
    """Return a change that needs new layers, or None if the command that made these cannot take its key."""
    origin = evidence.origin
    if origin.only_training_changes and not key.startswith("train."):
        return None
    return Change(command=origin.command, key=key, value=value, reason=reason)


def _training(evidence: Evidence, key: str, value: Value, reason: str) -> Change | None:
    """Return a change to d2fab's own training, or None if the user's loop trains the layers."""
    return _new_layers(evidence, key, value, reason) if evidence.origin.follows_train_table else None


def _covers(trained: Process, process: Process) -> bool:
    return all(getattr(process, key) <= _SAME_ERROR * getattr(trained, key) for key in ERROR_KEYS)


def _two_digits(value: float, unit: str) -> float:
    """Round a value to two digits of the unit in which it is written."""
    if unit == "rad":
        return math.radians(float(f"{math.degrees(value):.2g}"))
    return float(f"{value:.2g}")


def _is_nearly_perfect(evidence: Evidence) -> bool:
    return not evidence.falls_short and evidence.chance.skill(evidence.headline.score) >= _NEARLY_PERFECT


def _was_still_learning(evidence: Evidence) -> bool:
    """Compare the last two quarters of the run. Progress that the held-out pictures do not share does not count.

    The task's score is used and not the loss, whose temperature changes during the run.
    """
    training = given(evidence.report.training)
    if len(training.scores) < 4:
        return True
    *_, before, last = (float(part.mean()) for part in np.array_split(np.array(training.scores), 4))
    validation = training.validation
    if validation and validation.accuracy is not None and last - validation.accuracy > _OVERFIT:
        return False
    perfect = 1.0 if evidence.score.higher_is_better else 0.0
    return abs(perfect - last) < (1 - _LEAST_PROGRESS) * abs(perfect - before)


def _has_room_for_pairs(evidence: Evidence) -> bool:
    """Tell whether the detectors are laid out automatically, and twice as many would fit."""
    geometry = evidence.geometry
    table = evidence.design.detectors.model_copy(update={"positions": None})
    paired = table.model_copy(update={"scheme": "differential"})
    try:
        place_detectors(paired, geometry.classes, geometry.grid, given(table.field))
        return place_detectors(table, geometry.classes, geometry.grid, given(table.field)) == geometry.detectors
    except KeyProblem:
        return False
