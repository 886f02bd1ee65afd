"""Writing a kit: its parts list as CSV, and its assembly sheet as a page that needs no other file."""

import csv
import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from d2fab.design.geometry import Geometry
from d2fab.design.schema import Design
from d2fab.fab.kit.bench import is_read_whole
from d2fab.fab.kit.model import Action, Item, Kit
from d2fab.fab.kit.pictures import detector_name

if TYPE_CHECKING:
    from jinja2 import Template

_LIST = "parts.csv"
_SHEET = "assembly.html"


def sheet_files(format_name: str) -> dict[str, str]:
    """Return the two paths that `write_sheets` makes, with their purposes."""
    return {
        f"{format_name}/{_SHEET}": f"How to put the bench of {format_name}/ together, with pictures.",
        f"{format_name}/{_LIST}": f"The parts list of {format_name}/: what to make, and what to buy.",
    }


def write_sheets(folder: Path, kit: Kit, design: Design, geometry: Geometry, broken_rules: Sequence[str]) -> None:
    """Write both files into a format's own folder. The sheet opens with any design rules that the format breaks."""
    items = sorted(kit.items, key=lambda item: get_args(Action).index(item.action))
    _write_list(folder / _LIST, items)
    detectors = [(detector_name(each, geometry), each) for each in geometry.openings]
    values = {"kit": kit, "items": items, "is_far": geometry.is_far, "broken_rules": broken_rules}
    page = _template().render(values, detectors=[] if is_read_whole(design) else detectors)
    (folder / _SHEET).write_text(page, encoding="utf-8", newline="\n")


def _write_list(path: Path, items: Sequence[Item]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(("action", "part", "count", "files", "note"))
        table.writerows((item.action, item.name, item.count, " ".join(item.files), item.note) for item in items)


def _position(metres: float) -> str:
    """Give more digits than other lengths have, since parts are mounted by these."""
    millimetres = round(metres * 1e3, 6) + 0.0  # the sum turns −0 into 0
    return f"{millimetres:.6f}".rstrip("0").rstrip(".") if abs(millimetres) < 1 else f"{millimetres:.4f}"


@cache
def _template() -> "Template":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["position"] = _position
    environment.filters["angle"] = lambda sine: f"{math.degrees(math.asin(sine)):z.4f}"
    return environment.get_template(_SHEET)
