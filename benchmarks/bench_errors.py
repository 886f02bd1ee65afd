"""Calibrate a build on simulated benches whose errors are known, and count how often the fit finds them.

    python benchmarks/bench_errors.py BUILD --benches 20            60 rows of readings for each
    python benchmarks/bench_errors.py BUILD --camera                10 pictures for each
    python benchmarks/bench_errors.py BUILD --maxwell               readings by Maxwell's equations
    python benchmarks/bench_errors.py BUILD --accuracy --retrain    what the true bench then scores
    python benchmarks/bench_errors.py BUILD --blunders              one bench for each blunder

Each plate is up to 0.5λ aside and 1λ along the beam. The light comes from the thick model with twice the samples and
slices that the build has. The fit has no parameter for the errors of height, which are a resin printer's noise, print
layers and blur, a smooth waviness, and a depth of its own for each plate. The measurements have 2% noise, unequal
gains, dark offsets and stray light. The build is copied, and stays as it is.
"""

import argparse
import shutil
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from scipy import ndimage

import d2fab
from d2fab.bench.camera_pictures import intensity
from d2fab.compiler.data import dataset_of
from d2fab.compiler.stored import Stored, read_build
from d2fab.data.basis import find_basis_images
from d2fab.design.bench import BenchErrors
from d2fab.design.fabricated import as_designed
from d2fab.design.sampling import slices_for
from d2fab.metrology.readings import write_readings
from d2fab.optics.assembly import Assembly
from d2fab.optics.design_system import DesignSystem
from d2fab.tolerance.evaluation import Evaluation

ASIDE = 0.5  # wavelengths. Plates are up to twice as far off along the beam.
NOISE = 0.02
CAMERA_SHAPE = (300, 400)


@dataclass(frozen=True)
class TrueBench:
    stored: Stored
    errors: BenchErrors
    seed: int

    @classmethod
    def drawn(cls, stored: Stored, seed: int, aside: float = ASIDE) -> "TrueBench":
        rng = np.random.default_rng([seed, 0])
        geometry = stored.plan.geometry
        reach = aside * np.array([1, 1, 2]) * geometry.plate.wavelength
        errors = {"index": rng.uniform(-0.02, 0.02)}
        for plate in range(1, geometry.layers + 1):
            errors |= {
                f"plate{plate}.{axis}": size for axis, size in zip("xyz", rng.uniform(-reach, reach), strict=True)
            }
            errors[f"plate{plate}.rotation"] = np.radians(rng.uniform(-0.1, 0.1))
        errors |= {f"detector{n + 1}.gain": rng.uniform(-0.15, 0.15) for n in range(len(geometry.detectors))}
        return cls(stored, BenchErrors.of(errors), seed)

    def system(self, thickness: np.ndarray | None = None, model: str = "thick") -> DesignSystem:
        """Print the plates with their errors of height, and mount them."""
        rng = np.random.default_rng([self.seed, 1])
        geometry = self.stored.plan.geometry.with_errors(self.errors)
        plate = geometry.plate
        process = self.stored.plan.design.process
        thickness = self.stored.thickness if thickness is None else thickness
        waviness = ndimage.gaussian_filter(rng.standard_normal(thickness.shape), (0, 6, 6))
        heights = np.round(thickness / process.layer_height) * process.layer_height
        heights += process.height_scale * rng.uniform(-1, 1, (len(heights), 1, 1)) * (heights - plate.bottom)
        heights += process.height_noise * (rng.standard_normal(heights.shape) + waviness / waviness.std() / 2)
        made = replace(as_designed(geometry, heights), blurs=np.full(len(heights), process.blur))
        if model == "maxwell":
            return Assembly(made, model).whole()
        samples = 2 * self.stored.report.sampling.samples
        return Assembly(made, model, samples, slices_for(plate, geometry.grid.pitch / samples)).whole()

    def accuracy(self, thickness: np.ndarray | None = None) -> float:
        plan = self.stored.plan
        return Evaluation(plan.design, plan.geometry, dataset_of(self.stored).test).upright.accuracy(
            self.system(thickness)
        )


def objects_in(folder: Path, build: d2fab.Build, count: int, seed: int) -> tuple[list[str], torch.Tensor]:
    """Save some training pictures as the files that name the objects."""
    pictures = dataset_of(read_build(build.path)).train.pictures
    pictures = pictures[np.sort(np.random.default_rng([seed, 2]).choice(len(pictures), count, replace=False))]
    names = [f"digit_{number}" for number in range(count)]
    for name, picture in zip(names, pictures, strict=True):
        Image.fromarray(picture).save(folder / f"{name}.png")
    return names, build.objects(pictures)


def by_basis_images(system: DesignSystem, objects: torch.Tensor) -> torch.Tensor:
    """Solve the objects' own basis images, all of them. The weak ones are solved less closely, which saves time."""
    images = find_basis_images(lambda: [objects], len(objects), np.random.default_rng(0)).weighted(len(objects))
    fields, _ = system.solve_images(images, torch.get_num_threads())
    return (objects.flatten(1) @ torch.linalg.pinv(images.flatten(1))).to(fields) @ fields


def readings_of(powers: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    stray = 0.03 * powers.mean(axis=1, keepdims=True) * rng.uniform(0.5, 1.5, powers.shape[1])
    dark = 0.05 * powers.mean() * rng.uniform(0, 1, powers.shape[1])
    return 3.7e-6 * ((powers + stray) * (1 + NOISE * rng.standard_normal(powers.shape)) + dark) / powers.mean()


def photographed(light: np.ndarray, rng: np.random.Generator, exposure: float = 0.9) -> np.ndarray:
    """Return 12-bit pictures of a camera that sees 0.8 to 1.3 windows, up to 5% off centre and 3° turned."""
    side = light.shape[2]
    scale = side * rng.uniform(0.8, 1.3) / CAMERA_SHAPE[1]
    turn = np.radians(rng.uniform(-3, 3))
    matrix = scale * np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    centre = (np.array(light.shape[1:]) - 1) / 2 + side * rng.uniform(-0.05, 0.05, 2)
    offset = centre - matrix @ (np.array(CAMERA_SHAPE) - 1) / 2
    seen = np.stack([ndimage.affine_transform(each, matrix, offset, CAMERA_SHAPE).clip(0) for each in light])
    seen += 0.05 * seen.mean(axis=(1, 2), keepdims=True) * np.linspace(0.5, 1.5, CAMERA_SHAPE[1])  # stray light
    sensitivity = 1 + NOISE * rng.standard_normal(CAMERA_SHAPE)
    seen = exposure * 4095 * sensitivity * seen / seen.max() * (1 + NOISE * rng.standard_normal(seen.shape))
    return np.rint(seen + 60 + 4 * rng.standard_normal(seen.shape)).clip(0, 4095).astype(np.uint16)


def measure(
    system: DesignSystem, folder: Path, build: d2fab.Build, options: argparse.Namespace, seed: int, spoil: str = ""
) -> dict:
    """Write the measurements, and return the argument of `calibrate` that names them."""
    rng = np.random.default_rng([seed, 3])
    names, objects = objects_in(folder, build, options.objects or (10 if options.camera else 60), seed)
    if options.camera:
        pictures = photographed(intensity(system, objects), rng, exposure=2.5 if spoil == "saturated" else 0.9)
        (folder / "camera").mkdir(exist_ok=True)
        for name, picture in zip(names, pictures[..., ::-1] if spoil == "mirrored" else pictures, strict=True):
            Image.fromarray(picture).save(folder / "camera" / f"{name}.png")
        return {"camera": folder / "camera"}
    fields = by_basis_images(system, objects) if options.maxwell else system.on_detectors(objects)
    values = readings_of(system.detectors.powers(fields).double().numpy(), rng)
    if spoil == "saturated":
        values = values.clip(max=0.4 * values.max())
    if spoil == "another order":
        values[:, [2, 6]] = values[:, [6, 2]]
    write_readings(folder / "readings.csv", names, values)
    return {"readings": folder / "readings.csv"}


def calibrations(build: d2fab.Build, folder: Path, options: argparse.Namespace) -> None:
    stored = read_build(build.path)
    wavelength = stored.plan.geometry.plate.wavelength
    held = {"x, y": [], "z": [], "rotation": [], "index": [], "kappa": [], "gains": []}
    sideways = []
    for seed in range(options.first, options.first + options.benches):
        bench = TrueBench.drawn(stored, seed, options.aside)
        given = measure(bench.system(model="maxwell" if options.maxwell else "thick"), folder, build, options, seed)
        start = time.process_time()
        found = build.calibrate(**given, progress=False)
        seconds = time.process_time() - start
        intervals = found["uncertainty"]
        for number, (plate, interval) in enumerate(zip(found["plates"], intervals["plates"], strict=True), start=1):
            for key, value in plate.items():
                error = abs(value - bench.errors[f"plate{number}.{key}"])
                held["x, y" if key in "xy" else key].append(error <= interval[key])
                sideways += [error / wavelength] if key in "xy" else []
        held["index"].append(
            abs(found["index"] - stored.plan.geometry.plate.n - bench.errors["index"]) <= intervals["index"]
        )
        held["kappa"].append(abs(found["kappa"] - stored.plan.geometry.plate.kappa) <= intervals["kappa"])
        if not options.camera:
            gains = np.array([bench.errors.sensitivity(n) for n in range(len(found["detector_gain"]))])
            held["gains"] += list(abs(gains / gains.mean() - found["detector_gain"]) <= intervals["detector_gain"])
        worst = max(sideways[-2 * len(found["plates"]) :])
        widest = max(plate[axis] for plate in intervals["plates"] for axis in "xy") / wavelength
        line = f"{seed}: {seconds:.0f} CPU s, mismatch {found['mismatch']:.3f}, worst {worst:.3f}λ (±{widest:.3f})"
        print(
            line,
            *found["blunders"],
            *(accuracies(build, bench, found, options) if options.accuracy else ()),
            flush=True,
        )
    print(f"sideways: {np.sqrt(np.mean(np.square(sideways))):.3f}λ rms, {max(sideways):.3f}λ at worst")
    print(
        "within their intervals:", ", ".join(f"{name} {sum(each)}/{len(each)}" for name, each in held.items() if each)
    )


def accuracies(build: d2fab.Build, bench: TrueBench, found: dict, options: argparse.Namespace) -> list[str]:
    moved = sum((BenchErrors.of(move["change"]) for move in found["advice"]), bench.errors)
    promised = found["advice"][-1]["accuracy"] if found["advice"] else found["accuracy"]
    figures = [
        f"\n  as it stands {bench.accuracy():.2%} (predicted {found['accuracy']:.2%});",
        f"after {len(found['advice'])} moves {replace(bench, errors=moved).accuracy():.2%} ({promised:.2%});",
        f"with no misplacement {replace(bench, errors=bench.errors.having('index')).accuracy():.2%};",
    ]
    if options.retrain:
        retrained = build.retrain(overrides={"check.curve_draws": 0, "check.draws": 0}, progress=False)
        figures.append(
            f"retrained {bench.accuracy(retrained.thickness):.2%} ({retrained.report['headline']['accuracy']:.2%})"
        )
    return figures


def blunders(build: d2fab.Build, folder: Path, options: argparse.Namespace) -> None:
    stored = read_build(build.path)

    def with_plate(layer: int, thickness: np.ndarray) -> np.ndarray:
        return np.stack([thickness if number == layer else own for number, own in enumerate(stored.thickness)])

    first, second, *_, last = stored.thickness
    last_layer = len(stored.thickness) - 1
    cases = {
        "Plate 1 is turned by a quarter anticlockwise": with_plate(0, np.rot90(first)),
        "Plate 2 is turned by a half": with_plate(1, np.rot90(second, 2)),
        f"Plate {last_layer + 1} is flipped left to right": with_plate(last_layer, last[:, ::-1]),
        "Plate 2 is missing": with_plate(1, 0 * second + stored.plan.geometry.plate.bottom),
        "they stand as 2, 1": stored.thickness[[1, 0, *range(2, last_layer + 1)]],
        "mirrored" if options.camera else "another order": None,
        "saturated": None,
    }
    for seed, (words, thickness) in enumerate(cases.items(), start=options.first):
        given = measure(TrueBench.drawn(stored, seed).system(thickness), folder, build, options, seed, spoil=words)
        found = build.compare(**given, progress=False)
        is_right = len(found["blunders"]) == 1 and words in found["blunders"][0]
        print(
            "named" if is_right else "WRONG", f"{words}: {found['least_mismatch']:.3f}", *found["blunders"], flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("build", type=Path, help="a build of three or more printed plates")
    parser.add_argument("--benches", type=int, default=20)
    parser.add_argument(
        "--first", type=int, default=100, help="the first bench's seed; those below 100 were for tuning"
    )
    parser.add_argument("--objects", type=int)
    parser.add_argument("--aside", type=float, default=ASIDE, help="how far plates are off, in wavelengths")
    for flag in ("camera", "maxwell", "accuracy", "retrain", "blunders"):
        parser.add_argument(f"--{flag}", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        build = d2fab.load(shutil.copytree(options.build, Path(scratch, "build")))
        (blunders if options.blunders else calibrations)(build, Path(scratch), options)


if __name__ == "__main__":
    main()
