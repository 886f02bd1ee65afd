"""Give every solid of a build to admesh and PrusaSlicer, and exit with 1 if one needs repair or does not slice.

    python benchmarks/slicers.py BUILD

Each is sliced for a resin printer and for a filament printer. A part that suits neither in size is scaled first.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

ADMESH_REPAIRS = (
    "Total disconnected facets",
    "Degenerate facets",
    "Edges fixed",
    "Facets removed",
    "Facets added",
    "Facets reversed",
    "Backwards edges",
    "Normals fixed",
)
# PrusaSlicer lists these only for a mesh that it repaired.
PRUSA_REPAIRS = (
    "open_edges",
    "degenerate_facets",
    "edges_fixed",
    "facets_removed",
    "facets_reversed",
    "backwards_edges",
)
BED = "--bed-shape 0x0,300x0,300x300,0x300 --max-print-height 300 --center 150,150"
PRINTERS = {
    "sl1": "--export-sla --printer-technology SLA --no-supports-enable --no-pad-enable --layer-height 0.05 "
    "--display-width 300 --display-height 300",
    "gcode": "--export-gcode --layer-height 0.2 --first-layer-height 0.2 --skirts 0",
}


def run(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace", check=False)
    return done.stdout + done.stderr


def admesh_problems(path: Path) -> list[str]:
    counts = dict(re.findall(r"^(\w[\w ]*?) *: +(\d+)", run("admesh", path), re.MULTILINE))
    expected = dict.fromkeys(ADMESH_REPAIRS, "0") | {"Number of parts": "1"}
    return [f"admesh: {name} {counts.get(name)}" for name, count in expected.items() if counts.get(name) != count]


def prusa_info(path: Path) -> dict[str, str]:
    return dict(re.findall(r"^(\w+) = +(\S+)", run("prusa-slicer", "--info", path), re.MULTILINE))


def slice_part(path: Path, output: Path, *options: object) -> str:
    """`output` ends in .sl1 or .gcode. Returns PrusaSlicer's messages."""
    return run("prusa-slicer", *f"{PRINTERS[output.suffix[1:]]} {BED}".split(), *options, "--output", output, path)


def prusa_problems(path: Path, *options: object) -> list[str]:
    info = prusa_info(path)
    if info.get("manifold") != "yes":
        return ["PrusaSlicer: not manifold"]
    problems = [f"PrusaSlicer: {name} {info[name]}" for name in PRUSA_REPAIRS if name in info]
    longest = max(float(info[f"size_{axis}"]) for axis in "xyz")
    scale = 1 if 5 < longest < 290 else 100 / longest
    with tempfile.TemporaryDirectory() as folder:
        for suffix in PRINTERS:
            output = Path(folder) / f"part.{suffix}"
            messages = slice_part(path, output, "--scale", scale, *options)
            if not output.exists():
                problems.append(f"PrusaSlicer: no .{suffix}: {messages.strip().splitlines()[-1]}")
    return problems


def problems(path: Path) -> list[str]:
    return (admesh_problems(path) if path.suffix == ".stl" else []) + prusa_problems(path)


def main() -> None:
    folder = Path(sys.argv[1]) / "stl" if len(sys.argv) == 2 else sys.exit(__doc__)
    solids = sorted([*folder.glob("*.stl"), *folder.glob("*.3mf")]) or sys.exit(f"{folder} has no solids")
    failed = False
    for path in solids:
        found = problems(path)
        print(f"{path.name}: {'; '.join(found) or 'nothing to repair, and it slices'}", flush=True)
        failed |= bool(found)
    sys.exit(int(failed))


if __name__ == "__main__":
    main()
