"""Register a scan to the plate that it should show, or say what it shows instead."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from d2fab.design.grid import Grid
from d2fab.design.units import short_length
from d2fab.errors import InputError
from d2fab.metrology.scan.clean import flattened
from d2fab.metrology.scan.model import Array, Pose, Scan
from d2fab.metrology.scan.refine import Match, as_cropped, plate_correlation, refine
from d2fab.metrology.scan.search import MAX_SKEW, Guess, Search

_TRIES = 4  # of the search's best guesses
_PLAIN_MATCH = 0.5  # a correlation that convinces if only one pose was tried


@dataclass(frozen=True)
class _Mistake:
    """What a scan may show by mistake: another layer, a mirror image, or high and low swapped."""

    layer: int
    mirrored: bool
    inverted: bool = False

    def plate(self, design: Array) -> Array:
        plate = design[self.layer]
        if self.mirrored:
            plate = plate[::-1]
        return -plate if self.inverted else plate


def register(scan: Scan, design: Array, layer: int, grid: Grid, mirrored: bool) -> Pose:
    """Return where a plate lies in a scan. Raise InputError, with what the scan shows instead, if it is not there.

    Args:
        scan: The height map, without its sentinels.
        design: The thickness of all plates, [layer, row, col].
        layer: The plate that the scan should show, from 0.
        grid: The plates' pixels.
        mirrored: Whether the scan's rows were reversed already. It only changes the advice.
    """
    heights = flattened(scan.heights)
    density = None if scan.pitch is None else grid.pitch / scan.pitch
    search = Search(heights, scan.aspect, grid.shape, density)
    match = _find(heights, search, design[layer])
    is_periodic = _is_periodic(design[layer])
    if match is None and is_periodic:  # one cell has too few features to stand out among all poses
        cropped = as_cropped(heights, design[layer])
        match = cropped if cropped.correlation > _PLAIN_MATCH else None
    mistakes = list(_mistakes(design, layer))
    if match is not None:
        # Plates can resemble each other or their own mirror image, so a fair match is not yet the best one.
        correlations = {mistake: _best_turn(match.seen, mistake.plate(design)) for mistake in mistakes}
        rival = max(correlations, key=correlations.__getitem__)
        if _clearly_better(correlations[rival], match.correlation):
            raise InputError(_advice(rival, layer, mirrored))
        return match.pose

    if scan.pitch is not None:
        at_any_scale = _find(heights, Search(heights, scan.aspect, grid.shape, None), design[layer])
        if at_any_scale:
            found = short_length(grid.pitch / at_any_scale.pose.density[1])
            raise InputError(
                f"matches plate {layer + 1} with samples {found} apart, not {short_length(scan.pitch)}. "
                f'Give --scan-pitch "{found}", or check the size of the part.'
            )
    for mistake in mistakes:
        if _find(heights, search, mistake.plate(design), tries=2):
            raise InputError(_advice(mistake, layer, mirrored))
    if is_periodic:
        raise InputError(
            f"does not match plate {layer + 1}, which repeats a cell and so is hard to find by its relief. "
            "Turn the scan upright, and crop it to the plate's pixels."
        )
    raise InputError(
        f"matches no plate of this build, mirrored or not. Check that it shows the relief side of plate {layer + 1} "
        f"of this build, within {math.degrees(MAX_SKEW):.0f}° of square and with at least one sample a pixel. "
        "If the plate spans less than half of the scan, or the scan only part of the plate, give --scan-pitch."
    )


def _is_periodic(plate: Array) -> bool:
    """Tell whether a plate repeats along its rows or its columns."""
    return any(
        np.array_equal(plate, np.roll(plate, period, axis))
        for axis, side in enumerate(plate.shape)
        for period in range(1, side // 2 + 1)
        if side % period == 0
    )


def _find(heights: Array, search: Search, plate: Array, tries: int = _TRIES) -> Match | None:
    """Refine the search's best guesses until one convinces."""
    guesses = search.guesses(plate)
    for guess in guesses[:tries]:
        match = refine(heights, plate, guess.pose)
        if match is not None and match.convincing:
            return _least_turned(heights, plate, guesses, guess, match)
    return None


def _least_turned(heights: Array, plate: Array, guesses: list[Guess], found: Guess, match: Match) -> Match:
    """Of the ways round that fit equally well, as several do for a nearly symmetric plate, return the least turned."""
    matches = []
    for quarter in (0, 1, 3, 2):
        guess = next(guess for guess in guesses if guess.quarter == quarter)
        if quarter == found.quarter:
            matches.append(match)
        elif guess.score > 0.8 * found.score:
            other = refine(heights, plate, guess.pose)
            if other and other.convincing:
                matches.append(other)
    best = max(each.correlation for each in matches)
    return next(each for each in matches if not _clearly_better(best, each.correlation))


def _mistakes(design: Array, layer: int) -> Iterator[_Mistake]:
    """Give the mistakes to look for, the likeliest first."""
    yield _Mistake(layer, mirrored=True)
    for mirrored in (False, True):
        yield from (_Mistake(other, mirrored) for other in range(len(design)) if other != layer)
        yield _Mistake(layer, mirrored, inverted=True)


def _best_turn(seen: Array, plate: Array) -> float:
    """Return the best correlation of what was seen with the plate, over its quarter turns."""
    turns = (np.rot90(plate, quarter) for quarter in range(4))
    return max(plate_correlation(seen, turned) for turned in turns if turned.shape == seen.shape)


def _clearly_better(correlation: float, other: float) -> bool:
    """Say whether one correlation leaves a fifth less unexplained than another."""
    return 1 - correlation < 0.8 * (1 - other) - 1e-4


def _advice(mistake: _Mistake, layer: int, mirrored: bool) -> str:
    if mistake.inverted:
        return (
            f"matches plate {layer + 1} with high and low swapped. If the file holds depths, negate them; "
            "otherwise the part is a negative of the design."
        )
    flip = "leave out --scan-mirrored" if mirrored else "add --scan-mirrored"
    if mistake.layer != layer:
        shown = f"plate {mistake.layer + 1}"
        options = f"--measured {mistake.layer + 1}=FILE"
        if mistake.mirrored:
            shown += ", mirrored"
            options += f" and {flip}"
        return f"matches {shown}, not plate {layer + 1}. Give it as {options}, or scan plate {layer + 1}."
    order = "top-down" if mirrored else "bottom-up"
    return (
        f"shows plate {layer + 1} mirrored. If the instrument stores its rows {order}, {flip}; "
        "otherwise the part was made mirrored and must be made again."
    )
