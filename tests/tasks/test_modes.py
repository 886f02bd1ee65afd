import math

import numpy as np
import pytest
import torch

import d2fab
from d2fab.compiler.plan import make_plan
from d2fab.design.grid import Grid
from d2fab.design.source import source_of
from d2fab.tasks.mode_families import Family
from d2fab.tasks.modes import Modes
from d2fab.tasks.pairs import overlaps

SORTER = {
    "count": 3,
    "inputs": {"family": "spots", "waist": "25 um", "spacing": "110 um"},
    "outputs": {"family": "hermite-gauss", "waist": "70 um"},
}
BENCH = {
    "light": {"wavelength": "1.5 um"},
    "material": {"n": 1.5},
    "layers": {"count": 4, "pixels": 48, "pitch": "10 um", "spacing": "3 mm", "thickness": ["1 um", "auto"], "bits": 7},
    "train": {"steps": 40, "errors": False},
    "check": {"draws": 2, "curve_draws": 0, "thick": False},
    "export": {"slm": {}},
}
DESIGN = BENCH | {"target": {"modes": SORTER}}
GRID = Grid(61, 64, 0.15)


def plan(overrides):
    return make_plan(source_of(DESIGN), overrides)


def modes(family, count):
    return Family.model_construct(family=family, waist=1.0, spacing=None, layout=None).modes(count, GRID)


@pytest.mark.parametrize("family", ["hermite-gauss", "laguerre-gauss"])
def test_a_familys_modes_are_orthonormal(family):
    assert np.allclose(overlaps(modes(family, 15)), np.eye(15), atol=1e-6)


def test_a_vortex_is_the_sum_of_two_hermite_gauss_modes_in_quadrature():
    _, along_x, along_y = modes("hermite-gauss", 3)
    assert along_x[30, 40] > 0 and along_y[20, 32] > 0
    assert np.allclose(modes("laguerre-gauss", 2)[1], (along_x + 1j * along_y) / math.sqrt(2))


def test_the_figures_of_a_known_transfer_matrix():
    turn = torch.tensor([[math.cos(0.1), math.sin(0.1)], [-math.sin(0.1), math.cos(0.1)]])
    transfer = (torch.diag(torch.tensor([0.9, 0.6])) @ turn) * 1j
    task = Modes.model_construct()
    assert task.score_of(transfer, torch.eye(2)) == pytest.approx(0.585 * math.cos(0.1) ** 2)
    assert task.other_figures(transfer, torch.eye(2)) == pytest.approx(
        {
            "insertion_loss_db": -10 * math.log10(0.585),
            "mode_dependent_loss_db": 20 * math.log10(1.5),
            "crosstalk_db": 20 * math.log10(math.tan(0.1)),
        },
        abs=1e-4,
    )


def test_a_panels_whole_frames_couple_as_its_tiles_do(tmp_path):
    beam = {"family": "hermite-gauss", "waist": "50 um"}
    design = {
        "light": {"wavelength": "633 nm"},
        "device": {"pixels": [64, 64], "pitch": "8 um", "crosstalk": 0, "fill_factor": 1, "unmodulated": 0},
        "layers": {"count": 1, "pixels": [30, 32], "spacing": ["3 mm", "6 mm"]},
        "target": {"modes": {"count": 1, "inputs": beam, "outputs": beam | {"waist": "40 um"}}},
        "train": {"steps": 5, "errors": False},
        "check": {"draws": 0, "curve_draws": 0},
        "export": {"slm": {"assembly_sheet": False}},
    }
    report = d2fab.build(design, tmp_path / "out", progress=False).report
    assert report["coupling"]["thin"] > 0.98
    assert report["headline"]["coupling"] == pytest.approx(report["coupling"]["thin"], abs=0.01)


def test_training_beats_the_wavefront_matching_that_it_starts_from(tmp_path):
    def figures(steps):
        built = d2fab.build(DESIGN, tmp_path / str(steps), overrides={"train.steps": steps}, progress=False)
        return built, built.report["exports"]["slm"]["other_figures"]

    _, matched = figures(0)
    built, trained = figures(40)
    assert matched["insertion_loss_db"] < 1.5
    assert trained["insertion_loss_db"] <= matched["insertion_loss_db"]
    assert trained["crosstalk_db"] < matched["crosstalk_db"] - 3

    fields = built.fields()
    arrived = fields["detectors"]
    x, y = arrived.plane.x / 70e-6, arrived.plane.y / 70e-6
    wanted = (y * torch.exp(-(x**2) - y**2)).flatten()
    share = (arrived.values[2].flatten() * wanted).sum().abs() ** 2 / wanted.square().sum()
    assert share / fields["object"].intensity()[2].sum() > 0.7
    page = (built.path / "report.html").read_text(encoding="utf-8")
    assert all(words in page for words in ("made, input 2", "transfer matrix", "mode-dependent loss"))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"target.modes.outputs.waist": "300 um"}, "target.modes.outputs: the window holds only"),
        ({"target.modes.inputs.waist": "5 um"}, "target.modes.inputs.waist: samples 10 um apart cannot hold"),
        ({"target.modes.inputs": {"family": "spots", "waist": "25 um"}}, "target.modes.inputs.spacing: is missing"),
        ({"target.modes.outputs.spacing": "1 mm"}, "target.modes.outputs.spacing: has no use"),
        ({"layers.spacing": ["3 mm"] * 4 + ["far"]}, 'layers.spacing: "far" needs a target in angles'),
    ],
)
def test_modes_that_cannot_be_simulated_are_refused(overrides, message):
    with pytest.raises(d2fab.InputError, match=message):
        plan(overrides)


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ({}, []),
        ({"layers.count": 2, "target.modes.count": 10}, ["are more than 2 layers can sort"]),
        ({"target.modes.inputs.spacing": "30 um"}, ["No passive layers change that"]),
    ],
)
def test_modes_that_the_layers_cannot_sort_draw_a_warning(overrides, words):
    warnings = [each for each in plan(overrides).warnings if each.startswith("target")]
    assert len(warnings) == len(words) and all(map(str.__contains__, warnings, words))


def gaussian(right):
    x, y = Grid(48, 48, 1).centres()
    return np.exp(-((x - right) ** 2 + y[:, None] ** 2) / 25)


def test_the_users_own_fields_swap_places_and_are_pinned_to_their_file(tmp_path):
    file = tmp_path / "pairs.npz"
    np.savez(file, inputs=[1e9 * gaussian(-8), gaussian(8)], outputs=[gaussian(8), 1j * gaussian(-8)])
    built = d2fab.build(BENCH | {"target": {"fields": file}}, tmp_path / "out", progress=False)
    assert built.report["headline"]["coupling"] > 0.8
    intensity = built.fields()["detectors"].intensity()
    assert intensity[0, :, 24:].sum() > 10 * intensity[0, :, :24].sum()

    file.unlink()
    assert d2fab.load(built.path).report["headline"]["coupling"] > 0.8
    with pytest.raises(d2fab.InputError, match="has gone since the training"):
        d2fab.load(built.path).fields()


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"inputs": np.ones((1, 9, 8)), "outputs": np.ones((1, 9, 8))}, r"set layers.pixels = \[9, 8\]"),
        ({"inputs": np.ones((1, 48, 48)), "outputs": np.ones((2, 48, 48))}, "give both the same shape"),
        ({"inputs": np.ones((48, 48)), "outputs": np.zeros((48, 48))}, "is dark everywhere"),
        ({"before": np.ones((48, 48))}, "save it as numpy.savez"),
    ],
)
def test_fields_of_the_wrong_shape_are_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "pairs.npz", **arrays)
    with pytest.raises(d2fab.InputError, match=f"target.fields: .*{message}"):
        make_plan(source_of(BENCH | {"target": {"fields": tmp_path / "pairs.npz"}}))
