import math
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter

import d2fab
from d2fab import InputError
from d2fab.compiler import commands
from d2fab.compiler.plan import make_plan
from d2fab.compiler.stored import read_build
from d2fab.design.fabricated import draw_fabricated_stack
from d2fab.fab.slm.frames import read_frames
from d2fab.runtime.progress import Progress
from d2fab.tolerance.modelled import ModelledStack
from d2fab.tolerance.whole_frames import frames_system

PICTURES = 21  # to test on, since whole frames are slow to simulate


@pytest.fixture(scope="module")
def built(device_plan_with, shortened, tmp_path_factory):
    settings = {"export.slm.tiled": True, "train.errors": True, "train.steps": 60}
    design = shortened(device_plan_with().source, PICTURES)
    return d2fab.build(design, tmp_path_factory.mktemp("panel"), overrides=settings, progress=False)


@pytest.fixture
def folder(built, tmp_path):
    return shutil.copytree(built.path, tmp_path / "copy")


def test_a_design_with_a_device_and_no_material_builds_whole_frames(built):
    report = built.report
    assert Image.open(built.path / "slm" / "frame.png").size == (260, 120)
    assert report["headline"]["accuracy"] == report["tolerance"]["nominal"] > 0.9
    assert np.trace(report["confusion"]) / PICTURES == report["exports"]["slm"]["accuracy"]
    assert built.evaluate(model="thick") == report["accuracy"]["thin"]
    assert (report["reflection_loss"], built.design.process.name) == (0, "slm")
    assert "material" not in (built.path / "design.toml").read_text()
    assert make_plan(built.path / "design.toml").design == built.design
    np.testing.assert_allclose(built.thickness, built.levels / 256 * 633e-9)


def test_the_page_says_that_the_camera_of_a_tiled_panel_sees_the_detectors_mirrored(built):
    assert "on the camera x is to the left" in (built.path / "report.html").read_text(encoding="utf-8")
    assert "thin" not in " ".join(built.report["verdict"]["lines"])


def test_new_frames_renew_every_figure(built, folder):
    commands.export(folder, [], {"export.slm.grey_2pi": 700}, Progress(False))
    report = d2fab.load(folder).report
    assert report["tolerance"]["nominal"] == report["exports"]["slm"]["accuracy"]
    assert report["efficiency"] != pytest.approx(built.report["efficiency"], rel=0.05)
    assert report["signal"]["share"] != pytest.approx(built.report["signal"]["share"], rel=0.05)


def test_check_repeats_the_build_and_refuses_changed_frames(built, folder):
    commands.check(folder, {}, Progress(False))
    assert d2fab.load(folder).report["tolerance"] == built.report["tolerance"]
    (folder / "slm" / "frame.png").unlink()
    with pytest.raises(InputError, match=r"frame\.png is missing or has changed"):
        commands.check(folder, {}, Progress(False))


def test_check_says_when_the_frames_were_written_for_another_lookup_table(
    device_design_file, shortened, brief, tmp_path
):
    def warned(table):
        (tmp_path / "lut.csv").write_text(f"grey,phase (waves)\n0,0\n255,{table}\n")
        commands.check(folder, {"check.draws": 0}, Progress(False))
        return any("export.slm.lut: the file has been edited" in each for each in d2fab.load(folder).report["warnings"])

    (tmp_path / "lut.csv").write_text("grey,phase (waves)\n0,0\n255,1.1\n")
    short = brief | {"check.draws": 0}
    folder = d2fab.build(shortened(device_design_file, 3), tmp_path / "out", overrides=short, progress=False).path
    commands.export(folder, [], {"export.slm.lut": tmp_path / "lut.csv"}, Progress(False))
    assert [warned(0.6), warned(1.1)] == [True, False]


def test_ten_bits_train_more_than_256_levels(device_design_file, tmp_path, shortened):
    settings = {"device.bits": 10, "device.incidence": "0 deg", "check.draws": 0}
    result = d2fab.build(shortened(device_design_file, PICTURES), tmp_path / "out", overrides=settings, progress=False)
    assert result.levels.dtype == np.uint16
    assert len(np.unique(result.levels)) > 256
    assert result.report["headline"]["accuracy"] > 0.9


def test_preset_gives_pitch_and_bits_and_a_short_stroke_limits_the_levels(device_plan_with):
    device = {"name": "Santec-SLM-200", "stroke": 0.6}
    geometry = device_plan_with({"device": device, "layers": {"count": 1, "pixels": 64, "spacing": "9 mm"}}).geometry
    assert (geometry.grid.pitch, geometry.plate.bits, geometry.device.pixels) == (8e-6, 10, (1200, 1920))
    assert geometry.plate.exponent.imag * geometry.plate.top == pytest.approx(0.6 * math.tau * 1023 / 1024)


@pytest.mark.parametrize("crosstalk", [0, 0.5])
def test_panel_adds_unmodulated_light_and_crosstalk_weakens_a_fine_grating(device_plan_with, crosstalk):
    device = {"device.crosstalk": crosstalk, "device.fill_factor": 0.9, "device.unmodulated": 0.04}
    geometry = device_plan_with(device).geometry
    levels = np.broadcast_to(128 * (np.arange(28) // 2 % 2), (2, 24, 28))
    mask = ModelledStack(geometry, geometry.plate.thickness(levels), "thin").assemble().masks()[0, 5, 12:16].numpy()
    # Stripes four device pixels wide, as a Fourier series under the Gaussian.
    x = np.linspace(0, 8, 4000, endpoint=False) + 1e-3
    orders = np.arange(1, 400, 2)[:, None]
    blurred = np.exp(-((orders * np.pi / 4 * crosstalk) ** 2) / 2)
    series = 4 / np.pi / orders * np.sin(orders * np.pi * x / 4) * blurred
    field = 0.28 + 0.72 * np.exp(1j * np.pi / 2 * (1 - series.sum(0)))
    for order in (0, 1):
        expected = (field * np.exp(-1j * order * np.pi * x / 4)).mean()
        found = (mask * np.exp(-1j * order * np.pi * np.arange(1, 8, 2) / 4)).mean()
        assert found == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ({"layers.pitch": "20 um"}, 'layers.pitch: 20 um is not a whole number .* use "16 um" or "24 um"'),
        ({"layers.pitch": "335 nm"}, 'use "8 um"$'),
        ({"layers.pixels": 61}, r"layers.pixels: .* at most \[60, 130\]"),
        ({"layers.bits": 9}, "layers.bits: the device has 8 bits"),
        ({"material.n": 1.5}, "material: a design for a .device. has no material"),
        ({"layers.thickness": ["1 um", "auto"]}, "layers.thickness: .* remove this key"),
        ({"export.stl": {}}, "export.stl: .* no plates"),
        ({"process.name": "resin"}, "process.name: .* no plates"),
        ({"train.model": "thick"}, "train.model: "),
        ({"device.name": "pluto"}, "^[^\n]*device.name: unknown device 'pluto'; use one of holoeye-pluto-2[^\n]*$"),
        ({"device.reflective": False}, "device.incidence: "),
        ({"device.pixels": 100}, r"device.pixels: .* write \[rows, cols\]"),
        ({"device.fill": 1}, "did you mean fill_factor|use one of.*fill_factor"),
    ],
)
def test_what_a_device_cannot_do_is_refused(device_plan_with, overrides, words):
    with pytest.raises(InputError, match=words):
        device_plan_with(overrides)


def test_plates_still_need_a_material_a_thickness_and_few_bits(design_file):
    text = design_file.read_text()
    for old, words in (
        ("[material]\nn = 1.7227\nkappa = 0.031", "material: is missing"),
        ("thickness =", "thickness: is missing"),
    ):
        design_file.write_text(text.replace(old, "#"))
        with pytest.raises(InputError, match=words):
            make_plan(design_file)
    design_file.write_text(text)
    with pytest.raises(InputError, match=r"layers\.bits: must be less than or equal to 8"):
        make_plan(design_file, {"layers.bits": 9})


def test_the_unmodulated_light_turns_with_a_phase_offset(device_plan_with):
    plan = device_plan_with({"device.fill_factor": 0.6, "device.unmodulated": 0})
    flat, process = np.zeros((2, 24, 28)), plan.design.process
    alone = process.alone("phase_offset", math.pi)
    made = draw_fabricated_stack(plan.geometry, flat, alone, np.random.default_rng(0), extreme=1)
    masks = ModelledStack(plan.geometry, flat, "thin").assemble(made).masks()
    torch.testing.assert_close(masks, torch.full_like(masks, 0.6 - 0.4))


@pytest.mark.parametrize(("key", "size"), [("phase_offset", 2.0), ("driver_correction", 2e-6)])
def test_what_a_driver_adds_shows_only_through_the_panels_faults(device_plan_with, key, size):
    def change(device):
        plan = device_plan_with(device)
        ramp = np.broadcast_to(np.arange(28) / 28 * 633e-9, (2, 24, 28))
        alone = plan.design.process.alone(key, size)
        made = draw_fabricated_stack(plan.geometry, ramp, alone, np.random.default_rng(0), extreme=1)
        stack = ModelledStack(plan.geometry, ramp, "thin")
        return float((stack.assemble(made).masks() - stack.assemble().masks()).abs().max())

    all_modulated = {"device.fill_factor": 1, "device.unmodulated": 0}
    assert change(all_modulated | {"device.crosstalk": 0}) < math.tau / 256  # each is rounded to a grey
    assert change(all_modulated) > 0.3  # the wraps have moved


def test_a_driver_is_assumed_to_correct_the_flatness_unless_the_frames_do(device_plan_with, tmp_path):
    def depth(overrides):
        plan = device_plan_with(overrides)
        flat = np.zeros((2, 24, 28))
        made = draw_fabricated_stack(plan.geometry, flat, plan.design.process, np.random.default_rng(0), extreme=1)
        return np.ptp(made.drive.added_phase(plan.geometry))

    assert depth({}) > 1
    assert depth({"export.slm.flatness": tmp_path / "flat.png"}) == depth({"device.stroke": 0.6}) == 0


def test_the_panel_of_a_build_from_before_drivers_had_corrections_stays_flat(built, folder):
    design = folder / "design.toml"
    lines = design.read_text().splitlines(keepends=True)
    design.write_text("".join(line for line in lines if not line.startswith(("stencils =", "driver_correction ="))))
    earlier = make_plan(design).design
    assert built.design.process.driver_correction > 0
    assert earlier.process.driver_correction == earlier.train.errors.driver_correction == 0


def test_the_gradient_knows_that_a_wrap_moves(device_plan_with):
    geometry = device_plan_with().geometry
    columns = np.arange(56)
    carrier = np.zeros((2, 48, 56)) + math.tau * (columns / 16 + np.arange(48)[:, None] / 768)
    assembly = ModelledStack(replace(geometry, background_phase=carrier), np.zeros((2, 24, 28)), "thin").assemble()
    fringes = torch.exp(1j * torch.from_numpy(carrier[:, ::2, ::2]))

    def into_zeroth_order(phase):
        relief = (phase / math.tau * 633e-9).expand(2, 24, 28)
        return (assembly.masks(relief) * fringes)[..., 6:22].mean().imag

    # The wraps' lines move with a constant phase, so the light that they send into this order does not turn with it.
    phase = torch.tensor(0.2, dtype=torch.float64, requires_grad=True)
    (gradient,) = torch.autograd.grad(into_zeroth_order(phase), phase)
    slope = (into_zeroth_order(phase + 0.39) - into_zeroth_order(phase - 0.39)).item() / 0.78
    assert float(gradient) == pytest.approx(slope, abs=0.015)


@pytest.mark.parametrize("extra", ["carrier", "flatness"])
def test_the_trained_model_follows_the_frames_through_a_carrier_or_a_flatness_correction(device_design_file, extra):
    folder = device_design_file.parent
    rows, cols = np.indices((120, 260))
    Image.fromarray(((3 * rows + cols**2 // 50) % 256).astype(np.uint8)).save(folder / "flat.png")
    value = {"carrier": "96 um", "flatness": "flat.png"}[extra]
    overrides = {f"export.slm.{extra}": value, "export.slm.flip_vertical": True}
    smooth = gaussian_filter(np.random.default_rng(0).standard_normal((2, 24, 28)), (0, 1.2, 1.2))
    np.save(folder / "levels.npy", np.clip(128 + 150 * smooth, 0, 255).round())
    d2fab.import_layers(
        device_design_file, folder / "out", levels=folder / "levels.npy", check=False, overrides=overrides
    )
    stored = read_build(folder / "out")
    design, geometry = stored.plan.design, stored.plan.geometry
    objects = torch.from_numpy(np.outer(np.hanning(10), np.hanning(10))).float()[None]
    frames = frames_system(read_frames(stored.folder, design, geometry), design, geometry)

    def distance(geometry):
        model = ModelledStack(geometry, geometry.plate.thickness(stored.levels), "thin").system
        light, expected = model.on_detector_plane(objects).abs() ** 2, frames.on_detector_plane(objects).abs() ** 2
        expected = torch.nn.functional.adaptive_avg_pool2d(expected, (24, 28)) * expected.numel() / light.numel()
        return float((light - expected).norm() / expected.norm())

    assert distance(geometry) < min(0.15, 0.5 * distance(replace(geometry, background_phase=None)))
