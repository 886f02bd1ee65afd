"""The commented design files that `d2fab init` offers."""

from pathlib import Path
from string import Template

from d2fab.errors import InputError

_KEYS = ("count", "pixels", "spacing", "dataset", "object", "detector", "shift", "steps", "draws")
PRESETS = {
    "quickstart": (3, 80, 20, "mnist-5k", 25.44, 3.18, 1.06, 200, 30),
    "mnist_shift": (5, 200, 40, "mnist", 53, 6.36, 8.48, 600, 100),
}


def preset_text(name: str) -> str:
    name = name.lower()
    if name not in PRESETS:
        raise InputError(f"--preset {name}: there is no such preset; use one of {', '.join(PRESETS)}")
    template = Template(Path(__file__).with_name("template.toml").read_text(encoding="utf-8"))
    return template.substitute(dict(zip(_KEYS, PRESETS[name], strict=True)), name=name)


def write_preset(name: str, path: Path) -> None:
    text = preset_text(name)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; give a new file in a folder that exists") from None
