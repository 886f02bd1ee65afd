"""The command line: arguments and printing. Each command imports what it needs, so that the quick ones stay quick."""

import io
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, TypeVar

import typer

import d2fab
from d2fab.errors import Unexplained, refusing_lack_of_memory
from d2fab.runtime.ranks import Ranks, is_follower, lead
from d2fab.runtime.torch_state import leave_idle_cores_to_the_kernel

app = typer.Typer(
    help="Compile a diffractive optical neural network to STL, GDSII and SLM files.",
    no_args_is_help=True,
    add_completion=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

DesignFile = Annotated[Path, typer.Argument(metavar="DESIGN", help="A design file.")]
BuildFolder = Annotated[Path, typer.Argument(metavar="BUILD", help="A folder made by `d2fab build`.")]
OutFolder = Annotated[Path | None, typer.Option(metavar="DIR", help="The build folder [default: exports/NAME].")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a design key. VALUE is TOML, or else plain text."),
]
Measured = Annotated[
    list[str] | None,
    typer.Option(metavar="PLATE=FILE", help="A height map of a made plate, counted from 1. May be repeated."),
]
ScanUnit = Annotated[list[str] | None, typer.Option(metavar="UNIT", help='Of the scans\' heights: um, or "0.1 nm".')]
ScanPitch = Annotated[list[str] | None, typer.Option(metavar="LENGTH", help='Between the scans\' samples: "100 um".')]
ScanMirrored = Annotated[bool, typer.Option("--scan-mirrored", help="The instrument writes its rows in reverse.")]
Processor = Annotated[
    str,
    typer.Option("--device", metavar="auto|cpu|cuda", envvar="D2FAB_DEVICE", help="auto takes a GPU if there is one."),
]
Memory = Annotated[str | None, typer.Option(metavar="SIZE", envvar="D2FAB_MEMORY", help='A budget, such as "4 GB".')]
Forget = Annotated[
    bool, typer.Option("--forget-settings", help="Drop the settings that `check` and `export` stored in the folder.")
]
Model = Annotated[str | None, typer.Option(metavar="thin|thick|maxwell", help="[default: as for the headline]")]
Readings = Annotated[Path | None, typer.Option(metavar="FILE", help="A table of the detectors' readings.")]
Camera = Annotated[Path | None, typer.Option(metavar="FOLDER", help="A camera's pictures, one for each object.")]
AsDesigned = Annotated[bool, typer.Option("--as-designed", help="Leave out the bench that `calibrate` has stored.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

Value = TypeVar("Value")

_ROWS_IN_TERMINAL = 1 + 2 * 20  # of a comparison

FAILED_REQUIREMENT = 1
BAD_INPUT = 2
INTERRUPTED = 130


def _show_version(asked: bool) -> None:
    if asked:
        print(f"d2fab {d2fab.__version__}")
        raise typer.Exit


@app.callback()
def _start(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    leave_idle_cores_to_the_kernel()


@app.command()
def build(
    design: DesignFile,
    out: OutFolder = None,
    settings: Settings = None,
    device: Processor = "auto",
    memory: Memory = None,
    forget_settings: Forget = False,
) -> None:
    """Train, export, read the files back and check. Resumes if it was interrupted."""
    with _plain_errors("Run the same command to resume."):
        result = d2fab.build(
            design,
            out,
            overrides=_overrides(settings),
            device=device,
            memory=memory,
            distributed=True,
            forget_settings=forget_settings,
        )
        _conclude(result.path)


@app.command()
def sweep(
    designs: Annotated[list[Path], typer.Argument(metavar="DESIGN...", help="Design files, or folders of them.")],
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=V1,V2...", help="A build for each value. Repeat it for every combination."),
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="[default: exports/NAME_sweep]")] = None,
    settings: Settings = None,
    points: Annotated[
        int | None, typer.Option(metavar="N", help="On each curve, or 0 for no curves [default: 9 to 17].")
    ] = None,
    own_curves: Annotated[
        bool, typer.Option("--own-curves", help="Test a design only against what it was trained for, if anything.")
    ] = False,
    device: Processor = "auto",
    memory: Memory = None,
    forget_settings: Forget = False,
) -> None:
    """Build a family of designs, skipping those that are built, and compare them."""
    with _plain_errors("Run the same command to go on."):
        from d2fab.compiler.sweep.run import Sweep, run_sweep
        from d2fab.design.machine import read_machine
        from d2fab.report.comparison import summary_rows
        from d2fab.runtime.progress import Progress

        request = Sweep(designs, vary or (), _overrides(settings), out, points, own_curves, forget_settings)
        folder, entries = lead(partial(run_sweep, request, read_machine(device, memory), Progress(True)))
    if not is_follower():
        print()
        _print_table(summary_rows(entries))
        print(f"\nThe builds, plots and tables are in {folder}")
        if not all(entry.passed for entry in entries):
            raise typer.Exit(FAILED_REQUIREMENT)


@app.command()
def validate(design: DesignFile, settings: Settings = None, memory: Memory = None) -> None:
    """Show a design's errors, warnings, sizes and memory, without training."""
    from d2fab.compiler.folder import lack_of_room
    from d2fab.compiler.plan import make_plan
    from d2fab.design.disk import disk_bytes
    from d2fab.design.machine import read_machine

    with _plain_errors():
        plan = make_plan(design, _overrides(settings)).on(read_machine("cpu", memory))
        plan.check_inputs()
    print(f"{design} is valid.")
    _print_table(plan.sizes().items())
    for warning in plan.warnings:
        print(f"warning: {warning}")
    if problem := lack_of_room(Path("exports", plan.design.name), disk_bytes(plan.design, plan.geometry)):
        print(f"warning: `d2fab build` will refuse {problem}")


@app.command("import")
def import_layers(
    design: DesignFile,
    levels: Annotated[list[Path] | None, typer.Option(metavar="FILE", help="Whole numbers; 0 is thinnest.")] = None,
    thickness: Annotated[list[Path] | None, typer.Option(metavar="FILE", help="In metres, base included.")] = None,
    phase: Annotated[list[Path] | None, typer.Option(metavar="FILE", help="In radians, of any range.")] = None,
    out: OutFolder = None,
    settings: Settings = None,
    forget_settings: Forget = False,
    adapt: Annotated[bool, typer.Option("--adapt", help="Train them briefly for the part as it is made.")] = False,
    no_check: Annotated[bool, typer.Option("--no-check", help="Write the files, and leave their figures.")] = False,
    device: Processor = "auto",
    memory: Memory = None,
) -> None:
    """Make a build from layers that were trained elsewhere, and check it if the data are at hand.

    Give one file of all layers (.npy, .npz, .mat, .pt), or repeat the flag for each layer (also .csv, .png, .tif).
    """
    with _plain_errors():
        from d2fab.compiler import commands
        from d2fab.design.machine import read_machine
        from d2fab.runtime.progress import Progress

        options = {"levels": levels, "thickness": thickness, "phase": phase}
        given = [(kind, paths) for kind, paths in options.items() if paths]
        if len(given) != 1:
            raise d2fab.InputError("give the layers with exactly one of --levels, --thickness and --phase")
        how = commands.ImportOptions(adapt, not no_check, read_machine(device, memory), forget_settings)
        out = commands.import_layers(design, *given[0], out, _overrides(settings), Progress(True), how)
        _conclude(out, warnings=True)


@app.command()
def export(
    folder: BuildFolder,
    formats: Annotated[
        list[str] | None,
        typer.Option("--format", metavar="stl|gds|slm", help="May be repeated [default: the design's]."),
    ] = None,
    settings: Settings = None,
) -> None:
    """Write a build's files again, without training."""
    with _plain_errors():
        from d2fab.compiler import commands
        from d2fab.runtime.progress import Progress

        commands.export(folder, [name.lower() for name in formats or ()], _overrides(settings), Progress(True))
        _conclude(folder, warnings=True)


@app.command()
def check(
    folder: BuildFolder,
    settings: Settings = None,
    measured: Measured = None,
    scan_unit: ScanUnit = None,
    scan_pitch: ScanPitch = None,
    scan_mirrored: ScanMirrored = False,
    coupon: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A filled-in copy of stl/coupon.csv, to set [process] from."),
    ] = None,
    device: Processor = "auto",
    memory: Memory = None,
) -> None:
    """Simulate the workshop's errors again, or plates as they were measured."""
    with _plain_errors():
        from d2fab.compiler import commands
        from d2fab.compiler.scans import Scans
        from d2fab.design.machine import read_machine
        from d2fab.runtime.progress import Progress

        def work(ranks: Ranks) -> Path:
            scans = Scans(
                measured or (), _one("--scan-unit", scan_unit), _one("--scan-pitch", scan_pitch), scan_mirrored
            )
            sheet = _one("--coupon", coupon)
            measured_process = commands.process_from_coupon(folder, sheet) if sheet else {}
            for key, value in measured_process.items():
                print(f"From the coupon: {key} = {json.dumps(value)}")
            overrides = measured_process | _overrides(settings)
            machine = read_machine(device, memory)
            commands.check(folder, overrides, Progress(True), scans, machine, ranks)
            return folder

        _conclude(lead(work), warnings=True)


@app.command()
def compare(
    folder: BuildFolder,
    readings: Readings = None,
    camera: Camera = None,
    as_designed: AsDesigned = False,
    device: Processor = "auto",
    memory: Memory = None,
) -> None:
    """Set what the bench has measured beside what was expected, and name any blunder."""
    with _plain_errors():
        from d2fab.compiler import commands
        from d2fab.compiler.stored import read_build
        from d2fab.design.machine import read_machine
        from d2fab.report.bench import comparison_lines, comparison_table
        from d2fab.runtime.progress import Progress

        result = commands.compare(folder, readings, camera, Progress(True), read_machine(device, memory), as_designed)
        plan = read_build(folder).plan
    if table := comparison_table(result, plan.data.classes, plan.geometry):
        print()
        _print_table(table[:_ROWS_IN_TERMINAL])
    print(f"\nreport.html in {folder} has the whole comparison.")
    _print_verdict(comparison_lines(result), "Comparison")


@app.command()
def calibrate(
    folder: BuildFolder,
    readings: Readings = None,
    camera: Camera = None,
    forget: Annotated[bool, typer.Option("--forget", help="Take the stored bench out of the build.")] = False,
    device: Processor = "auto",
    memory: Memory = None,
) -> None:
    """Fit the bench's errors to measurements, store them in the build, and say what to move."""
    with _plain_errors():
        from d2fab.compiler import commands
        from d2fab.compiler.stored import read_build
        from d2fab.design.machine import read_machine
        from d2fab.report import bench as words
        from d2fab.runtime.progress import Progress

        if forget:
            if readings or camera:
                raise d2fab.InputError("--forget takes no measurements; a new calibration replaces the stored one")
            commands.forget_bench(folder, Progress(True))
            print(f"{folder} no longer has a calibrated bench.")
            return
        try:
            bench = commands.calibrate(folder, readings, camera, Progress(True), read_machine(device, memory))
        except Unexplained as finding:
            print(f"\n{finding}")
            raise typer.Exit(FAILED_REQUIREMENT) from None
        stored = read_build(folder)
    layer_word = stored.plan.geometry.hardware.layer_word
    print("\nThe bench, with 95% intervals. Places are measured from the object or the input.")
    _print_table(words.place_table(bench, layer_word))
    print()
    _print_table(words.calibration_rows(bench, stored.plan.geometry))
    _print_verdict(words.calibration_lines(bench), "The fit")
    print(f"\nThe bench is stored in {folder}, and later commands use it.")
    _print_verdict(words.advice_lines(stored.report, stored.plan.design.task.score), "Advice")


@app.command()
def retrain(
    folder: BuildFolder,
    bench: Annotated[bool, typer.Option("--bench", help="Train for the bench that `calibrate` has stored.")] = False,
    keep: Annotated[
        list[int] | None, typer.Option(metavar="N", help="With --bench, leave this plate as it is. May be repeated.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The new build [default: BUILD_retrained].")] = None,
    settings: Settings = None,
    measured: Measured = None,
    scan_unit: ScanUnit = None,
    scan_pitch: ScanPitch = None,
    scan_mirrored: ScanMirrored = False,
    device: Processor = "auto",
    memory: Memory = None,
    forget_settings: Forget = False,
) -> None:
    """Train for a calibrated bench, or train the other plates to make up for measured ones."""
    with _plain_errors("Run the same command to resume."):
        from d2fab.compiler import commands
        from d2fab.compiler.scans import Scans
        from d2fab.design.machine import read_machine
        from d2fab.runtime.progress import Progress

        def work(ranks: Ranks) -> Path:
            new = out or Path(f"{folder.resolve()}_retrained")
            machine = read_machine(device, memory)
            scans = Scans(
                measured or (), _one("--scan-unit", scan_unit), _one("--scan-pitch", scan_pitch), scan_mirrored
            )
            how = (_overrides(settings), Progress(True), machine, ranks, forget_settings)
            if bench and scans != Scans():
                raise d2fab.InputError(
                    "--bench takes no scans; retrain with --measured first, then calibrate that build"
                )
            if keep and not bench:
                raise d2fab.InputError("--keep needs --bench; a plate that is given with --measured is always kept")
            if bench:
                commands.retrain_for_bench(folder, new, keep or (), *how)
            else:
                commands.retrain(folder, new, scans, *how)
            return new

        _conclude(lead(work), warnings=True)


@app.command()
def evaluate(
    folder: BuildFolder,
    model: Model = None,
    shift: Annotated[str, typer.Option(metavar="LENGTH", help='Half-width of a random shift: "4 lambda".')] = "0 m",
    scale: Annotated[float, typer.Option(metavar="X", help="Half-width of a random scale: 0.2.")] = 0.0,
    rotation: Annotated[str, typer.Option(metavar="ANGLE", help='Half-width of a random turn: "10 deg".')] = "0 deg",
    errors: Annotated[
        list[str] | None,
        typer.Option("--error", metavar="KEY=VALUE", help='One definite error: plate2.x="0.2 mm". May be repeated.'),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help='Other light: light.bandwidth="30 nm". May be repeated.'),
    ] = None,
    as_designed: AsDesigned = False,
    as_json: AsJson = False,
    device: Processor = "auto",
    memory: Memory = None,
) -> None:
    """Measure the accuracy on the test set, or the figures of a [target]."""
    with _plain_errors("Run the same command to resume." if model and model.lower() == "maxwell" else ""):
        from d2fab.compiler.other_light import in_other_light
        from d2fab.compiler.stages import stages_for
        from d2fab.compiler.stored import read_build
        from d2fab.design.file import parse_overrides, read_ranges
        from d2fab.design.machine import read_machine
        from d2fab.design.what_if import parse_errors
        from d2fab.report.answers import evaluation_lines
        from d2fab.runtime.progress import Progress

        def work(ranks: Ranks) -> None:
            stored = in_other_light(read_build(folder), parse_overrides(settings or ()), Progress(True))
            design = stored.plan.design
            bench = stored.what_if(parse_errors(errors or ()), as_designed)
            ranges = read_ranges(design, shift=shift, scale=scale, rotation=rotation)
            machine = read_machine(device, memory)
            inference = stages_for(design).inference(stored, model and model.lower(), machine, ranks, bench)
            evaluated = inference.evaluate(ranges)
            if as_json:
                print(json.dumps(evaluated.to_json(design.task.score)))
            else:
                print(*evaluation_lines(evaluated, design.task.score, inference.description), sep="\n")

        lead(work)


@app.command()
def predict(
    folder: BuildFolder,
    images: Annotated[
        list[Path], typer.Argument(metavar="IMAGE...", help="Pictures like those that it was trained on, or folders.")
    ],
    model: Model = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="For an imager, where the images go.")] = None,
    as_json: AsJson = False,
) -> None:
    """Classify pictures and show the detectors' light, or write the images that an imager forms of them."""
    with _plain_errors():
        from d2fab.compiler.prediction import save_images

        loaded = d2fab.load(folder)
        model = model and model.lower()
        if out is None:
            answers = [_of_prediction(each) for each in loaded.predict(images, model=model)]
        else:
            formed = loaded.images(images, model=model)
            answers = [_of_image(*each) for each in zip(formed, save_images(formed, out), strict=True)]
    print(json.dumps([row for row, _ in answers]) if as_json else "\n".join(text for _, text in answers))


@app.command()
def objects(
    folder: BuildFolder,
    images: Annotated[
        list[Path] | None, typer.Argument(metavar="[IMAGE...]", help="Pictures, or folders [default: test pictures].")
    ] = None,
    pixels: Annotated[str | None, typer.Option(metavar="ROWSxCOLS", help="Of the panel: 1080x1920.")] = None,
    pitch: Annotated[str | None, typer.Option(metavar="LENGTH", help="Of its pixels, on the object's plane.")] = None,
    panel: Annotated[str | None, typer.Option(metavar="NAME", help="A phase modulator that [device] knows.")] = None,
    sign: Annotated[int | None, typer.Option(metavar="1|-1", help="1 if a lighter grey delays the light more.")] = None,
    stroke: Annotated[float | None, typer.Option(metavar="WAVES", help="Over all the greys [default: 1].")] = None,
    bits: Annotated[int | None, typer.Option(metavar="8|10", help="Of a phase modulator [default: 8].")] = None,
    threshold: Annotated[
        float | None, typer.Option(metavar="X", help="Cut a DMD's greys here, from 0 to 1 [default: dither them].")
    ] = None,
    count: Annotated[int | None, typer.Option(metavar="N", help="How many test pictures [default: 100].")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="A new folder [default: BUILD_objects].")] = None,
) -> None:
    """Write objects as frames for a DMD or a second modulator, and score what those frames show."""
    with _plain_errors("Remove the unfinished folder before you run the command again."):
        from d2fab.report.answers import frame_lines

        keys = {"name": panel, "pixels": _sides(pixels), "pitch": pitch, "sign": sign, "stroke": stroke, "bits": bits}
        table = {key: value for key, value in keys.items() if value is not None}
        loaded = d2fab.load(folder)
        written = loaded.object_frames(table, out, pictures=images or (), count=count, threshold=threshold)
    print(*frame_lines(written, loaded.design.task.score), sep="\n")


@app.command()
def init(
    preset: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="An example such as hologram, or a process. Try any name for a list."),
    ] = None,
    wavelength: Annotated[
        str | None, typer.Option(metavar="LENGTH", help='Propose a design for this light: "633 nm", or "0.4 THz".')
    ] = None,
    process: Annotated[
        str | None, typer.Option(metavar="NAME", help="resin, polyjet, filament, two-photon, lithography or slm.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a new file instead of printing.")] = None,
) -> None:
    """Print a commented design file to start from: the quickstart, or one for your light and process."""
    from d2fab.compiler.proposal.choice import initial_design
    from d2fab.design.presets import print_design, write_design

    with _plain_errors():
        text = initial_design(preset, wavelength, process)
        if out is None:
            print_design(text)
        else:
            write_design(text, out)
            print(f"Wrote {out}. Edit it, then run `d2fab build` on it.")


@app.command()
def schema() -> None:
    """Print the JSON Schema of the design file, for editors."""
    from d2fab.design.reference import json_schema

    print(json.dumps(json_schema(), indent=1))


@contextmanager
def _plain_errors(on_interrupt: str = "") -> Iterator[None]:
    try:
        with refusing_lack_of_memory():
            yield
    except d2fab.InputError as error:
        for line in () if is_follower() else str(error).splitlines():
            print(f"error: {line}", file=sys.stderr)
        raise typer.Exit(BAD_INPUT) from None
    except KeyboardInterrupt:
        if not is_follower():
            print(f"Interrupted. {on_interrupt}".rstrip(), file=sys.stderr)
        raise typer.Exit(INTERRUPTED) from None


def _one(flag: str, values: list[Value] | None) -> Value | None:
    """The value of an option that users may take to belong to the file before it. The last must not win unsaid."""
    if values and len(set(values)) > 1:
        raise d2fab.InputError(f"{flag} is given {len(values)} times, but one value serves the whole command; keep one")
    return values[0] if values else None


def _sides(pixels: str | None) -> list[int] | None:
    if pixels is None:
        return None
    if not (found := re.fullmatch(r"\s*(\d{1,9})\s*[x×,]\s*(\d{1,9})\s*", pixels.lower())):
        raise d2fab.InputError(f"--pixels {pixels}: give the rows and the columns, such as 1080x1920")
    return [int(side) for side in found.groups()]


def _overrides(settings: list[str] | None) -> dict[str, object]:
    from d2fab.design.file import parse_overrides

    return parse_overrides(settings or ())


def _of_prediction(result: "d2fab.Prediction") -> tuple[dict[str, object], str]:
    """Return what `predict` prints of a class, as JSON and as text."""
    from d2fab.report.answers import light_line

    row = {"image": str(result.path), "class": result.index, "label": result.label, "powers": result.powers}
    if result.head_scores:
        row["head_scores"] = result.head_scores
    return row, f"{result.path}: {result.label}\n  {light_line(result.powers, result.head_scores)}"


def _of_image(result: "d2fab.FormedImage", file: Path) -> tuple[dict[str, object], str]:
    """Return the same for an image that has been written to a file."""
    from d2fab.report.figures import listed_figures

    figures = {"correlation": result.correlation, "efficiency": result.efficiency}
    return {"image": str(result.path), "file": str(file), **figures}, f"{file}: {listed_figures(figures)}"


def _conclude(folder: Path, warnings: bool = False) -> None:
    """Print a build's figures and verdict, and end with the status that the verdict gives."""
    from d2fab.compiler.stored import read_build
    from d2fab.report.presenters import presenter_for
    from d2fab.report.tables import budget_rows

    if is_follower():
        return
    stored = read_build(folder)
    design = stored.plan.design
    report = stored.report
    assert report.verdict, "every published report has one"
    for warning in report.warnings if warnings else ():
        print(f"warning: {warning}", file=sys.stderr)
    print(f"\n{design.name}: {design.task.title}" if report.headline else f"\n{design.name}")
    _print_table(presenter_for(design, stored.plan.geometry).figure_rows(report))
    if budget := budget_rows(report):
        print("\nThe worst errors, each alone")
        _print_table([("error", "in [process]", "largest bearable"), *budget])
    for rule in report.rules:
        if rule.binding:
            print(f"\nBroken rule of export.{rule.format}: {rule.text}.")
    print(f"\nFiles and report.html are in {folder}")
    _print_verdict(report.verdict.lines)
    if not report.verdict.passed:
        raise typer.Exit(FAILED_REQUIREMENT)


def _print_verdict(lines: Iterable[str], title: str = "Verdict") -> None:
    """Print the verdict. On a terminal, what to do is bold and bad news is red."""
    from d2fab.report.verdict import is_advice, is_bad_news

    is_styled = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    print(f"\n{title}")
    for line in lines:
        if is_styled:
            typer.secho(f"  {line}", bold=is_advice(line), fg="red" if is_bad_news(line) else None)
        else:
            print(f"  {line}")


def _print_table(rows: Iterable[tuple[str, ...]]) -> None:
    rows = list(rows)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("".join(f"  {cell:<{width}}" for cell, width in zip(row, widths, strict=True)).rstrip())
