import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.fft import fft2, ifft2, next_fast_len
from scipy.ndimage import center_of_mass, gaussian_filter

from d2fab.compiler.judging import judge_of
from d2fab.compiler.plan import Plan
from d2fab.design.grid import Grid
from d2fab.design.seeds import Stream
from d2fab.fab.exports import format_named
from d2fab.fab.format import Job
from d2fab.fab.slm.frames import read_frames
from d2fab.optics import fusion
from d2fab.optics.cascade import TorchCascade
from d2fab.tolerance.classifier_draws import ClassifierDraws
from d2fab.tolerance.evaluation import Evaluation
from d2fab.tolerance.whole_frames import frames_system

WAVELENGTH, PITCH = 633e-9, 8e-6
ON_A_PANEL = {
    "light": {"wavelength": "633 nm"},
    "material": None,
    "device": {"pixels": [48, 104], "pitch": "8 um", "incidence": "1.46 deg"},
    "layers": {"count": 3, "pixels": [10, 12], "pitch": "16 um", "spacing": "10 mm"},
    "input.size": "128 um",
    "detectors": {"size": "32 um", "positions": [["48 um", "32 um"], ["-48 um", "32 um"], ["0 um", "-32 um"]]},
    "robustness": {},
    "export": {"slm": {"tiled": True}},
}
SEPARATE = {"export.slm.tiled": False}
IDEAL = {"device.crosstalk": 0, "device.fill_factor": 1, "device.unmodulated": 0}


@pytest.fixture(autouse=True)
def plain_torch(monkeypatch):
    """Compiling the kernel for each size of window would take longer than these tests do."""
    monkeypatch.setattr(fusion, "fused_cascade", lambda make_responses: TorchCascade(make_responses()))


@dataclass
class Exported:
    plan: Plan
    folder: Path
    facts: dict

    def system(self, **options):
        design, geometry = self.plan.design, self.plan.geometry
        return frames_system(read_frames(self.folder, design, geometry), design, geometry, **options)

    def intensity(self, system=None):
        lit = torch.from_numpy(figure(*self.plan.geometry.grid.centres())).float()
        return by_design_pixel((system or self.system()).on_detector_plane(lit[None])[0].abs().square().numpy())


@pytest.fixture
def exported(plan_with, tmp_path_factory):
    def write(overrides, phases=None):
        plan, folder = plan_with(ON_A_PANEL | overrides), tmp_path_factory.mktemp("frames")
        shape = plan.geometry.layers, *plan.geometry.grid.shape
        phases = np.random.default_rng(0).uniform(0, math.tau, shape) if phases is None else phases
        levels = np.rint(np.broadcast_to(phases, shape) * 256 / math.tau).astype(int) % 256
        (folder / "slm").mkdir()
        return Exported(plan, folder, format_named("slm").write(folder, Job(plan.design, plan.geometry, levels, None)))

    return write


def figure(x, y):
    """Smooth, and unlike its mirror images."""
    blobs = (1, 15e-6, 8e-6), (0.6, -25e-6, -10e-6)
    return sum(peak * np.exp(-((x - a) ** 2 + (y[:, None] - b) ** 2) / 28e-6**2) for peak, a, b in blobs)


def by_design_pixel(samples):
    return samples.reshape(10, len(samples) // 10, 12, -1).sum((1, 3))


def difference(ours, reference):
    return np.linalg.norm(ours - reference) / np.linalg.norm(reference)


class Light:
    """The whole field, slant included, on real planes. Each gap is the Rayleigh–Sommerfeld sum over all points."""

    SPLIT = 5

    def __init__(self, device, place, lit, shape):
        self.device, self.place, self.grid = (
            device,
            place,
            Grid(*(self.SPLIT * side for side in shape), PITCH / self.SPLIT),
        )
        x, y = self.grid.centres()
        self.field = lit(x, y) * np.exp(1j * math.tau / WAVELENGTH * math.sin(device.incidence) * x)

    def go_to(self, place):
        x, y = Grid(2 * self.grid.rows - 1, 2 * self.grid.cols - 1, self.grid.pitch).centres()
        dx, dy, dz = (place[axis] - self.place[axis] for axis in "xyz")
        r = np.sqrt((x + dx) ** 2 + (y[:, None] + dy) ** 2 + dz**2)
        waves = r / WAVELENGTH
        phase = (math.tau * (waves - np.rint(waves))).astype("f")  # without its whole turns, single precision will do
        r = r.astype("f")
        wavelet = abs(dz) / r**2 * (1 / (math.tau * r) - 1j / WAVELENGTH) * (np.cos(phase) + 1j * np.sin(phase))
        # The wavelet spans every distance between two points, so nothing wraps round into the part that is kept.
        shape = [next_fast_len(side) for side in wavelet.shape]
        spectrum = fft2((wavelet * self.grid.pitch**2).astype("F"), shape) * fft2(self.field.astype("F"), shape)
        self.field = ifft2(spectrum)[self.grid.rows - 1 : len(y), self.grid.cols - 1 : len(x)]
        self.place = place

    def meet_mirror(self, mirror, on_the_axis, reflected):
        self.go_to(mirror | {"x": on_the_axis})
        covered = np.abs(self.grid.centres()[0] + on_the_axis - mirror["x"]) < mirror["width"] / 2
        self.field *= covered == reflected

    def meet_panel(self, panel, frame):
        leaves_along_z = (panel["z"] > self.place["z"]) != self.device.reflective
        self.go_to(panel)
        greys = np.asarray(Image.open(frame), float)[:, :: 1 if leaves_along_z else -1]
        phase = np.kron(greys * math.tau / 256, np.ones((self.SPLIT, self.SPLIT)))
        factor = np.exp(1j * gaussian_filter(phase, self.device.crosstalk * self.SPLIT, mode="nearest"))
        factor = self.device.modulated * factor + 1 - self.device.modulated
        self.field *= np.pad(factor, [[margin] * 2 for margin in self.grid.margins((1, *factor.shape))])


def summed_directly(built):
    facts, device = built.facts, built.plan.geometry.device
    light, mirror = Light(device, facts["object"], figure, (96, 104)), facts.get("mirror")
    for layer, tile in enumerate(facts["tiles"]):
        if mirror:
            before = facts["tiles"][layer - 1] if layer else facts["object"]
            light.meet_mirror(mirror, (before["x"] + tile["x"]) / 2, reflected=layer > 0)
        light.meet_panel(facts["panels"][layer % len(facts["panels"])], built.folder / tile["frame"])
    if mirror:
        light.meet_mirror(mirror, (facts["tiles"][-1]["x"] + facts["camera"]["x"]) / 2, reflected=False)
    light.go_to(facts["camera"])
    top, left = light.grid.margins((1, 100, 120))
    return by_design_pixel(np.abs(light.field[top:-top, left:-left]) ** 2) / 100


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"export.slm.carrier": ["-800 um", "128 um"], "export.slm.offset": [2, 3]},
        {"export.slm.fold_mirror": "0.35 mm"},
        SEPARATE | {"export.slm.carrier": "64 um", "export.slm.offset": [-12, 9], "layers.count": 2},
        SEPARATE | {"device.reflective": False, "device.incidence": "0 deg", "layers.count": 2},
    ],
)
def test_frames_agree_with_a_direct_sum_between_the_parts_real_places(exported, overrides):
    built = exported(overrides)
    assert difference(built.intensity(), summed_directly(built)) < 0.05


@pytest.mark.parametrize(
    "overrides",
    [
        {"device.pixels": [72, 112]},
        {"device.pixels": [160, 160], "layers.count": 2, "export.slm.carrier": "128 um"},
        {"device.pixels": [72, 144], "layers.count": 2, "device.incidence": "4.96 deg"},  # the neighbour is left out
    ],
)
def test_the_windows_agree_with_the_whole_frame(exported, overrides):
    built = exported(overrides)
    cropped, whole = built.system(), built.system(whole=True)
    assert 3 * cropped.beamline.beam.numel() < 2 * whole.beamline.beam.numel(), "the case crops too little to tell"
    assert difference(built.intensity(cropped), built.intensity(whole)) < 0.02


def test_the_check_reads_what_whole_frames_with_the_same_errors_do(exported, monkeypatch):
    smooth = gaussian_filter(np.random.default_rng(0).standard_normal((3, 10, 12)), (0, 1, 1))
    levels = np.rint(128 + 250 * smooth).astype(int) % 256
    short_gaps = {"layers.spacing": "1.5 mm", "device.incidence": "0 deg", "device.pixels": [24, 24]}
    built = exported(SEPARATE | short_gaps | {"export.slm.carrier": "128 um"}, levels * math.tau / 256)
    design, geometry = built.plan.design, built.plan.geometry
    files = format_named("slm").read(built.folder, design, geometry)
    judged = judge_of(built.plan).of_files(files, geometry.plate.thickness(levels))
    evaluation = Evaluation(design, geometry, built.plan.load_dataset().test)
    errors = design.process.alone("beam_tilt", math.radians(0.2)).model_copy(update={"stroke": 0.05})
    readings = []
    monkeypatch.setattr(ClassifierDraws, "measure", lambda _, powers, *__: readings.append(powers) or powers)

    for stack in (judged.stack, replace(judged.stack, samples=1)):
        draws = ClassifierDraws(stack, evaluation, 0, judged.finer)
        made = draws.make(errors, Stream.PROCESS_ERRORS, 0, extreme=1)
        draws.scores(made, 0, shortcut=True)
    delays = [stroke * frame for stroke, frame in zip(made.drive.strokes, files.frames.delays, strict=True)]
    expected = evaluation.upright.powers(frames_system(replace(files.frames, delays=delays), design, made.geometry))
    readings.append(evaluation.upright.powers(judged.finer))
    by_check, on_design_pixels, without_errors = (difference(powers.numpy(), expected.numpy()) for powers in readings)
    assert by_check < min(on_design_pixels / 2, without_errors / 3)


@pytest.mark.parametrize(("steps", "lost"), [(4, 0), (8, 0), (4, 0.04)])
def test_a_carrier_has_the_efficiency_of_a_stepped_blaze(exported, steps, lost):
    flat = IDEAL | SEPARATE | {"layers.count": 1, "layers.spacing": ["1 mm", "20 mm"], "device.incidence": "0 deg"}
    blazed = flat | {"export.slm.carrier": f"{8 * steps} um", "device.unmodulated": lost}
    share = exported(blazed, 0).intensity().sum() / exported(flat, 0).intensity().sum()
    assert share == pytest.approx((1 - math.sqrt(lost)) ** 2 * np.sinc(1 / steps) ** 2, rel=0.015)


def test_a_mistake_in_the_files_takes_the_light_off_its_detector(exported, tmp_path):
    x, y = Grid(10, 12, 16e-6).centres()
    phases = np.zeros((3, 10, 12))
    phases[-1] = -math.pi / WAVELENGTH * ((x - 48e-6) ** 2 + (y[:, None] - 32e-6) ** 2) * (1 / 10e-3 + 1 / 30e-3)
    across, down = np.meshgrid(np.linspace(-1, 1, 104), np.linspace(-1, 1, 48))
    for name, times in (("once", 1), ("twice", 2)):
        bow = np.rint(times * 700 * (across**2 + down**2 / 4)) % 256
        Image.fromarray(bow.astype(np.uint8)).save(tmp_path / f"{name}.bmp")
    right = IDEAL | {"export.slm.flatness": tmp_path / "once.bmp"}
    mistakes = {"mirror": True, "flip_vertical": True, "sign": -1, "flatness": tmp_path / "twice.bmp"}

    def focused(built):
        system = built.system()
        return float(system.detectors.powers(system.on_detectors(torch.ones(1, 6, 6)))[0, 0])

    good = exported(right, phases)
    power = focused(good)
    assert power == pytest.approx(focused(exported(IDEAL, phases)), rel=1e-3)
    for key, wrong in mistakes.items():
        spoilt = exported(right | {f"export.slm.{key}": wrong}, phases)
        assert focused(Exported(good.plan, spoilt.folder, {})) < 0.4 * power, key


@pytest.mark.parametrize("reflective", [True, False])
def test_the_test_grating_sends_an_upright_f_where_the_note_says(exported, reflective):
    angle = "7 deg" if reflective else "0 deg"
    built = exported(
        IDEAL | SEPARATE | {"device.pixels": [144, 144], "device.reflective": reflective, "device.incidence": angle}
    )
    sine, phase = (
        math.sin(built.plan.geometry.device.incidence),
        np.asarray(Image.open(built.folder / "slm/test_grating.png")),
    )
    lit = np.exp(1j * math.tau * phase / 256)
    spectrum = np.abs(np.fft.fft2(lit))
    spectrum[0, 0] = 0
    down, right = (np.fft.fftfreq(144, PITCH)[index] for index in np.unravel_index(spectrum.argmax(), spectrum.shape))
    # Seen from its front, a reflective panel sends the plain beam to the left.
    turned = math.asin(-sine + right * WAVELENGTH) - math.asin(-sine), -down * WAVELENGTH
    assert turned == pytest.approx((built.facts["test_grating"]["right"], built.facts["test_grating"]["up"]), rel=2e-3)
    assert (
        f"{1e5 * built.facts['test_grating']['right']:.0f} um to the right"
        in (built.folder / "slm/README.txt").read_text()
    )
    letter = gaussian_filter(np.abs(lit - 1), 4) > 0.6
    assert max(center_of_mass(letter)) < 144 / 2 - 5  # an F is heavy at its top and its left
