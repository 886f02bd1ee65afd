"""The choice of a design file. A candidate is proposed only if `d2fab validate` would find nothing to warn of."""

import math
import tomllib
from dataclasses import dataclass
from pathlib import Path
from string import Template

from d2fab.compiler.plan import make_plan
from d2fab.compiler.proposal.benches import Bench, benches
from d2fab.design.presets import PRESETS, preset_text
from d2fab.design.process import PROCESS_WORDS
from d2fab.design.source import hold_dict
from d2fab.design.suited import suited_process
from d2fab.design.units import SPEED_OF_LIGHT, parse_frequency, parse_length, short_length
from d2fab.design.values import lower_case
from d2fab.errors import InputError
from d2fab.fab.exports import violations

# The light that each process gets if none is given. These are also the presets that bear the processes' names.
USUAL_LIGHT = {
    "resin": "0.75 mm",
    "polyjet": "200 GHz",
    "filament": "100 GHz",
    "two-photon": "1550 nm",
    "lithography": "633 nm",
    "slm": "633 nm",
}
_LAYERS = 3
_PICTURE_PIXELS = 28  # of the digits that come with d2fab
_DETECTORS_IN_A_ROW = 5  # two for each of ten classes make four such rows


@dataclass(frozen=True)
class _Light:
    """A wavelength in metres, and the key and the text with which the user gave it."""

    wavelength: float
    key: str
    text: str


def initial_design(preset: str | None = None, light: str | None = None, process: str | None = None) -> str:
    """Return the text of the design file that the options of `d2fab init` ask for.

    Args:
        preset: A shipped design, or a process. The default is the quickstart.
        light: A wavelength or a frequency, with its unit.
        process: A value of `process.name`.

    Raises:
        InputError: If an option cannot be read, or no design would work.
    """
    if preset is not None:
        name = _known("--preset", preset, [*PRESETS, *USUAL_LIGHT])
        if process is not None or (light is not None and name in PRESETS):
            raise InputError(
                f"--preset {name}: this is a whole design; for another, give only --wavelength and --process"
            )
        return preset_text(name) if name in PRESETS else _propose(light or USUAL_LIGHT[name], name)
    if process is not None:
        process = _known("--process", process, list(USUAL_LIGHT))
        return _propose(USUAL_LIGHT[process] if light is None else light, process)
    return preset_text("quickstart") if light is None else _propose(light, None)


def _known(option: str, text: str, names: list[str]) -> str:
    name = str(lower_case(text))
    if name not in names:
        raise InputError(f"{option} {text}: there is no such {option.lstrip('-')}; use one of {', '.join(names)}")
    return name


def _propose(light_text: str, process: str | None) -> str:
    """Return a design for this light. Without a process, take the cheapest that suits it."""
    light = _read_light(light_text)
    process = process or suited_process(light.wavelength, pitch=math.inf, formats=())
    if text := _first_that_validates(light, process):
        return text
    others = [name for name in USUAL_LIGHT if name != process and _first_that_validates(light, name)]
    if not others:
        advice = "give a wavelength from 210 nm to 30 mm, or write the design yourself from `d2fab init`"
        raise InputError(f"--wavelength {light.text}: d2fab knows no process that makes layers for this; {advice}")
    raise InputError(
        f"--process {process}: {PROCESS_WORDS[process]} cannot make working layers for {light.text}; "
        f"use {' or '.join(others)}"
    )


def _read_light(text: str) -> _Light:
    is_frequency = text.strip().lower().endswith("hz")
    try:
        number = parse_frequency(text) if is_frequency else parse_length(text)
    except ValueError:
        number = 0
    if number <= 0:
        advice = 'give a length or a frequency above 0 with its unit, such as "633 nm" or "0.4 THz"'
        raise InputError(f"--wavelength: cannot use {text[:40]!r}; {advice}")
    tidy = " ".join(text.split())
    return _Light(SPEED_OF_LIGHT / number, "frequency", tidy) if is_frequency else _Light(number, "wavelength", tidy)


def _first_that_validates(light: _Light, process: str) -> str | None:
    texts = (_file_text(light, process, bench) for bench in benches(process, light.wavelength))
    return next(filter(_validates, texts), None)


def _validates(text: str) -> bool:
    """Tell whether a design has no mistake, no warning and its whole kit. This computer's memory has no say."""
    try:
        plan = make_plan(hold_dict(tomllib.loads(text), Path()))
    except InputError:
        return False
    # A part that the printer cannot make is left out of the kit without a warning.
    has_whole_kit = all(
        each.asks_for(part) for each in plan.design.export.named().values() for part in each.absent_parts
    )
    return has_whole_kit and not plan.advice and not violations(plan.design, plan.geometry)


def _file_text(light: _Light, process: str, bench: Bench) -> str:
    side = bench.grid.cols
    pitch = bench.grid.pitch
    shares = bench.proportions
    object_pixels = max(2 * round(shares.object * side / 2), _PICTURE_PIXELS)
    step_pixels = 2 * round(shares.field * side / _DETECTORS_IN_A_ROW / 2)  # an even step keeps them alike on the grid
    template = Template(Path(__file__).with_name("proposal.toml").read_text(encoding="utf-8"))
    return template.substitute(
        process=process,
        process_words=PROCESS_WORDS[process],
        light=light.text,
        light_key=light.key,
        made_of=bench.made_of,
        count=_LAYERS,
        pixels=side,
        pitch=short_length(pitch),
        gap=short_length(bench.gap),
        levels=bench.levels,
        object=short_length(object_pixels * pitch),
        detector=short_length(round(shares.detector * step_pixels) * pitch),
        field=short_length(_DETECTORS_IN_A_ROW * step_pixels * pitch),
        steps=bench.steps,
        training=bench.training,
        export=bench.export,
    )
