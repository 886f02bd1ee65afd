"""The shipped designs that `d2fab init` offers, and the printing and writing of its files."""

import errno
import sys
from contextlib import suppress
from pathlib import Path
from string import Template

from pathvalidate import is_valid_filename

from d2fab.errors import InputError

# The values of template.toml's placeholders. Lengths are in wavelengths.
_CLASSIFIERS: dict[str, dict[str, object]] = {
    "quickstart": {
        "count": 3,
        "pixels": 80,
        "spacing": 20,
        "dataset": "mnist-5k",
        "object": 25.44,
        "detector_size": '# size = "5 lambda"',
        "shift": 1.06,
        "steps": 200,
        "draws": 30,
    },
    "mnist_shift": {
        "count": 5,
        "pixels": 200,
        "spacing": 40,
        "dataset": "mnist",
        "object": 53,
        "detector_size": 'size = "6.36 lambda"',
        "shift": 8.48,
        "steps": 1200,
        "draws": 100,
    },
}
_TASKS = Path(__file__).with_name("task_presets")  # whole design files
PRESETS = (*_CLASSIFIERS, *sorted(path.stem for path in _TASKS.glob("*.toml")))


def preset_text(name: str) -> str:
    """Return the text of the design file of one of the `PRESETS`."""
    if name not in _CLASSIFIERS:
        return (_TASKS / f"{name}.toml").read_text(encoding="utf-8")
    template = Template(Path(__file__).with_name("template.toml").read_text(encoding="utf-8"))
    return template.substitute(_CLASSIFIERS[name], name=name)


def print_design(text: str) -> None:
    """Print a design file. Raises InputError if it cannot be printed whole."""
    try:
        print(text, end="", flush=True)
    except OSError as error:
        with suppress(OSError):
            sys.stdout.close()  # or Python would try to write the text again as it ends
        raise InputError(f"the design could not be printed whole: {error.strerror}; send it elsewhere") from None


def write_design(text: str, path: Path) -> None:
    """Write a design to a new file, whole or not at all."""
    # The stem names the build's folder.
    if not all(is_valid_filename(part, platform="windows") for part in (path.name, path.stem)):
        raise InputError(f'--out {path}: Windows cannot store this name; give a plain one, such as "mine.toml"')
    try:
        file = path.open("x", encoding="utf-8")
    except OSError as error:
        raise _unwritten(path, error) from None
    try:
        with file:
            file.write(text)
    except OSError as error:
        path.unlink()
        raise _unwritten(path, error) from None


def _unwritten(path: Path, error: OSError) -> InputError:
    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    advice = "make room on the disk, or choose another --out" if is_full else "give a new file in a folder that exists"
    return InputError(f"{path}: {error.strerror}; {advice}")
