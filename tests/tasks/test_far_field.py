import json
import math
import re
from dataclasses import replace

import numpy as np
import pytest
import torch

import d2fab
from d2fab.compiler.plan import make_plan
from d2fab.design.fabricated import as_designed, draw_fabricated_stack
from d2fab.design.source import source_of
from d2fab.fab.format import Surround
from d2fab.optics.plates.thin import Thin
from d2fab.tolerance.fixed_inputs import FixedInputEvaluation
from d2fab.tolerance.modelled import ModelledStack
from d2fab.tolerance.search_ranges import search_ranges
from d2fab.train.starts import as_levels

STEP = f"{math.asin(1 / 96)!r} rad"  # the orders of a cell of 24 pixels
DESIGN = {
    "light": {"wavelength": "1 um", "waist": "110 um"},
    "material": {"n": 1.5},
    "layers": {"count": 1, "pixels": 96, "cell": [1, 24], "pitch": "4 um", "spacing": ["0 um", "far"]},
    "layers.thickness": ["1 um", "auto"],
    "layers.bits": 7,
    "target": {"spots": {"count": [1, 3], "spacing": STEP}, "spot_size": STEP},
    "train": {"steps": 10, "errors": False, "learning_rate": 0.01},
    "check": {"draws": 3, "curve_draws": 0, "thick": False, "required": 0.5},
    "export": {"gds": {}, "slm": {}},
}


def plan(overrides):
    return make_plan(source_of(DESIGN), overrides)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return d2fab.build(DESIGN, tmp_path_factory.mktemp("far") / "out", progress=False)


def test_a_triplicator_comes_near_goris_optimum_by_the_fourier_series_of_its_cell(built):
    thickness = np.load(built.path / "network.npz")["thickness"][0]
    assert np.array_equal(thickness, np.tile(thickness[:1, :24], (96, 4)))
    orders = np.arange(-1, 2)
    shares = (
        np.abs(np.fft.fft(np.exp(1j * math.pi * thickness[0, :24] / 1e-6))[orders] / 24 * np.sinc(orders / 24)) ** 2
    )
    assert 0.915 < shares.sum() < 0.927
    files = built.report["exports"]["gds"]
    assert files["efficiency"] == pytest.approx(shares.sum(), abs=0.004)
    assert files["other_figures"]["uniformity"] > 0.98


def test_the_sheets_give_angles_and_no_place_for_the_detectors(built):
    geometry = json.loads((built.path / "manifest.json").read_bytes())["geometry"]
    assert geometry["output"]["far"] and geometry["detectors"][2]["x"] == pytest.approx(1 / 96)
    for name in ("report.html", "gds/assembly.html", "slm/assembly.html"):
        page = (built.path / name).read_text(encoding="utf-8")
        assert "far field" in page and "0.5968" in page
    assert not (built.path / "gds" / "aperture.gds").exists()
    assert d2fab.load(built.path).design.layers.is_far


def test_every_figure_has_its_spread_under_errors(built):
    spreads = built.report["tolerance"]["other_figures"]
    assert set(spreads) == {"efficiency", "uniformity", "zeroth_order"}
    assert all(low < high for low, high in spreads.values())
    assert built.report["tolerance"]["required_accuracy"] == 0.5


def flat(overrides, model, **options):
    made = plan({"layers.cell": 96, "target.spots": [["0 deg", "0 deg"]], "check.thick": True} | overrides)
    geometry = made.geometry
    stack = ModelledStack(geometry, np.full((1, *geometry.grid.shape), geometry.plate.bottom), model, **options)
    return FixedInputEvaluation(made.design.task, geometry, made.target).simulate(stack.system)


@pytest.mark.usefixtures("plain_torch")
def test_a_flat_plate_leaves_an_error_function_in_the_zeroth_order_wherever_the_beam_points():
    expected = math.erf(math.pi / math.sqrt(2)) ** 2
    for tilt in ("0 deg", "0.4 deg"):
        figures = flat({"light.waist": "60 um", "light.tilt": tilt}, "thin")
        assert figures.others["zeroth_order"] == pytest.approx(expected, abs=0.004)


@pytest.mark.usefixtures("plain_torch")
@pytest.mark.parametrize(("model", "passed"), [("thin", 1), ("thick", 0.96**2), ("maxwell", 1)])
def test_every_plate_model_brings_a_flat_plates_light_to_the_far_field(model, passed):
    """The plate is three half waves thick inside, so that its echoes cancel its reflection."""
    small = {"layers.pixels": 24, "layers.cell": 24, "layers.pitch": "0.5 um", "light.waist": "3 um"}
    assert flat(small | {"target.spot_size": "30 deg"}, model).efficiency == pytest.approx(passed, abs=0.015)


@pytest.mark.usefixtures("plain_torch")
def test_light_that_stays_within_the_plates_needs_no_surround():
    narrow = {"light.waist": "50 um"}
    bare = flat(narrow, "thin", missing_surround=Surround(side=600e-6, framed=False, in_beam=False))
    assert bare.efficiency == pytest.approx(flat(narrow, "thin").efficiency, abs=1e-4)


@pytest.mark.usefixtures("plain_torch")
def test_a_plane_that_is_wider_than_the_plates_catches_a_spreading_beam():
    design = DESIGN | {"layers": {"count": 1, "pixels": 32, "pitch": "4 um", "spacing": ["0 um", "20 mm"]}}
    wide = {"light.waist": "20 um", "output.size": "2 mm", "output.pitch": "20 um"}
    made = make_plan(source_of(design), wide | {"target.spots": [["0 mm", "0.3 mm"]], "target.spot_size": "0.6 mm"})
    system = ModelledStack(made.geometry, np.ones((1, 32, 32)) * 1e-6, "thin").system
    width = 0.02 * math.hypot(1, 20 / (math.pi * 0.4))
    expected = math.erf(math.sqrt(2) * 0.3 / width) * math.erf(math.sqrt(2) * 0.6 / width) / 2
    evaluation = FixedInputEvaluation(made.design.task, made.geometry, made.target)
    assert evaluation.simulate(system).efficiency == pytest.approx(expected, rel=0.003)
    arrived = system.named_fields(evaluation.typical_objects())["detectors"]
    assert arrived.pitch == 20e-6 and torch.allclose(arrived.power(), torch.tensor(16e-12), rtol=1e-3, atol=0)


def test_a_panel_is_judged_by_its_whole_frames_in_the_far_field(tmp_path):
    design = {key: DESIGN[key] for key in ("light", "layers", "target", "train")} | {
        "device": {"pixels": [120, 128], "pitch": "4 um", "crosstalk": 0, "fill_factor": 1, "unmodulated": 0},
        "check": {"draws": 2, "curve_draws": 0},
    }
    report = d2fab.build(design, tmp_path / "out", progress=False).report
    assert report["headline"]["usable_efficiency"] == pytest.approx(report["usable_efficiency"]["thin"], abs=0.01)
    assert 0.91 < report["exports"]["slm"]["efficiency"] < 0.93
    assert "far field" in re.sub(r"\s+", " ", (tmp_path / "out" / "slm" / "README.txt").read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"target.spots": [["8 deg", "0 deg"]]}, "target.spots: a spot reaches .* the pixels turn light by 7.181 deg"),
        ({"target.spots": [["1 mm", "0 mm"]]}, 'target.spots: the last gap is "far", so give angles'),
        ({"target.spot_size": "1 mm"}, "target.spot_size: the last gap"),
        ({"target.spots": {"count": 40, "spacing": STEP}}, "target.spots.count: these are 1,600 spots"),
        ({"layers.spacing": "far"}, 'layers.spacing: only the last gap can be "far"'),
        ({"layers.cell": 25}, "layers.cell: .*no whole number of cells"),
        ({"output.size": "1 mm"}, "output: the far field is sampled as its target needs"),
        ({"export.gds.aperture": True}, "export.gds.aperture: "),
        ({"check.required": 0.5, "check.required_accuracy": 0.6}, "check.required: .*remove one"),
    ],
)
def test_a_far_field_that_cannot_be_is_refused(overrides, message):
    with pytest.raises(d2fab.InputError, match=message):
        plan(overrides)


def test_a_spot_between_two_orders_draws_a_warning():
    assert not [each for each in plan({}).warnings if each.startswith("layers.cell")]
    assert any("spot 1 lies between two" in each for each in plan({"target.spots": [["0.3 deg", "0 deg"]]}).warnings)


def test_errors_of_the_beam_leave_the_samples_that_are_read_alone():
    """A stack's solves are carried over to its copies sample by sample."""
    own = plan({"process.beam_waist": 0.5, "process.wavelength": 0.2})
    stack = ModelledStack(own.geometry, own.geometry.plate.thickness(np.zeros((1, 96, 96), int)), "thin")
    made = draw_fabricated_stack(
        stack.geometry, stack.thickness, own.design.process, np.random.default_rng(0), extreme=1
    )
    assert torch.equal(stack.assemble(made).whole().detectors.pixels, stack.system.detectors.pixels)


@pytest.mark.parametrize("base", ["1 um", "1.5 um", "2 um"])
def test_a_start_for_bitmaps_keeps_a_flat_phase_in_the_middle_of_the_greys(base):
    geometry = plan({"layers.thickness": [base, "auto"], "process.name": "slm"}).geometry
    levels = as_levels(torch.full((1, 96, 96), 0.3), geometry).round().astype(int)
    _, shown = geometry.hardware.as_shown(geometry, geometry.plate.thickness(levels))
    assert shown / geometry.plate.wave_thickness == pytest.approx(0.5, abs=0.01)


def test_a_wide_blur_has_the_value_of_the_fine_quadrature_and_its_own_slope():
    own = plan({"layers.pixels": 24, "light.waist": "30 um"})
    plate = own.geometry.plate
    relief = torch.from_numpy(np.random.default_rng(0).uniform(0, plate.relief / 2, (1, 24, 24)))
    made = as_designed(own.geometry, plate.bottom + relief.numpy())
    made = replace(made, blurs=np.array([0.3 * own.geometry.grid.pitch]))
    assert (Thin().masks(made, relief) - Thin().masks(made, None)).abs().max() < 0.01

    def passed(heights):
        return Thin().masks(made, heights).abs().square().sum()

    (slope,) = torch.autograd.grad(passed(relief.requires_grad_()), relief)
    step = 1e-4 * plate.relief * slope.sign()
    assert (slope * step).sum() == pytest.approx(
        float(passed(relief.detach() + step) - passed(relief.detach())), rel=0.01
    )


def test_the_error_budget_bends_a_layer_no_further_than_can_be_followed():
    """The way to the far field leaves room for a bow of metres, which would fill any memory."""
    own = plan({"layers.pixels": 960})
    ranges = search_ranges(own.design, own.geometry)
    assert ranges["bow"].most == pytest.approx(16 * 2 * (4e-6) ** 2 / 1e-6)
    assert ranges["tilt"].most * 480 * 4e-6 <= ranges["bow"].most
