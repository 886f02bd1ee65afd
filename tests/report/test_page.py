import base64
import html
import io
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from d2fab.compiler.plan import make_plan
from d2fab.compiler.stored import read_arrays, read_build
from d2fab.data.datasets import Summary
from d2fab.design.process import ERROR_KEYS
from d2fab.design.score import ACCURACY
from d2fab.report.classification import confusion
from d2fab.report.hardware import ModulatorsView, view_of
from d2fab.report.layers import layer_maps, measured_plates
from d2fab.report.learning import score_curve
from d2fab.report.light import outlines, samples
from d2fab.report.model import Measured, Report, ScannedPlate, Verdict
from d2fab.report.mounting import Mounting
from d2fab.report.page import render_page, summary_html
from d2fab.report.process_errors import MEANINGS, budget, histogram, signal_rows
from d2fab.report.side_view import side_view
from d2fab.tolerance.records import ErrorCurve

VISIBLE = {
    "light.wavelength": "532 nm",
    "material.kappa": 0,
    "layers.pitch": "0.4 um",
    "layers.spacing": "20 um",
    "layers.thickness": ["0.2 um", "1 um"],
    "input.size": "6 um",
    "detectors.size": "1 um",
    "detectors.field": "6 um",
}
SHIFT = ErrorCurve(
    key="shift",
    unit="m",
    size=5e-5,
    score=0.99,
    limit=1.5e-4,
    limit_reached=True,
    sizes=(0, 5e-5, 1e-4, 2e-4),
    scores=(1, 0.99, 0.99, 0.97),
)


def changed(record, **fields):
    return record.model_copy(update=fields)


def with_tolerance(report, **fields):
    return changed(report, tolerance=changed(report.tolerance, **fields))


@pytest.fixture(scope="module")
def stored(small_build):
    return read_build(small_build.path)


@pytest.fixture
def report(small_build):
    return Report.from_json(small_build.report, ACCURACY)


@pytest.fixture
def plan_for(design_file):
    return lambda overrides=None, classes="abc": make_plan(design_file, overrides, Summary(tuple(classes), (8, 8)))


def random_levels(geometry):
    return np.random.default_rng(0).integers(0, 2**geometry.plate.bits, (geometry.layers, *geometry.grid.shape), "u1")


def random_light(geometry):
    rng, count = np.random.default_rng(0), min(geometry.classes, 5)
    pictures, intensity = rng.integers(0, 256, (count, 8, 8), "u1"), rng.random((count, *geometry.grid.shape))
    return {"pictures": pictures, "labels": np.arange(count), "intensity": intensity, "scores": np.eye(count)}


def render(plan, report, light=None, scanned=None, files=()):
    """Any design's page, with made-up plates and light."""
    geometry, classes = plan.geometry, plan.data.classes
    report = changed(report, confusion=(np.eye(len(classes), dtype=int) + 1).tolist())
    light, levels = random_light(geometry) if light is None else light, random_levels(geometry)
    return render_page(plan.design, geometry, classes, levels, report, plan.sizes(), light, scanned or {}, files)


def scan(plate, file="scan.csv"):
    facts = {"pitch": 1e-4, "rotation": 0.01, "mirrored": False, "correlation": 0.9, "height_scale": 0.88, "filled": 0}
    place = {"unit": 1, "offset": (0, 0), "tilt": (0, 0)}
    return ScannedPlate(plate=plate, file=file, notes=[f"A note on {file}."], rms_error=6e-5, **facts, **place)


def text_of(page, section):
    inside = re.search(rf'<section id="{section}".*?</section>', page, re.DOTALL)[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", inside)).split())


def pixels(uri):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2]))))


def test_stored_build_renders_to_the_same_bytes(stored, report):
    plan, light = stored.plan, read_arrays(stored.folder / "light.npz")
    inputs = plan.design, plan.geometry, plan.data.classes, stored.levels, report, plan.sizes(), light, {}
    page = render_page(*inputs, sorted(stored.manifest.files, reverse=True))
    assert page == (stored.folder / "report.html").read_text(encoding="utf-8")


def test_page_stands_alone_with_the_verdict_first(stored, report):
    page = (stored.folder / "report.html").read_text(encoding="utf-8")
    sections = re.findall(r'<section id="(\w+)"', page)
    assert sections[0] == "verdict"
    assert text_of(page, "verdict").startswith(report.verdict.lines[0])
    links = {link for link in re.findall(r'(?:src|href)="([^"]*)"', page) if not link.startswith("data:image/png")}
    kit = {name for name in stored.manifest.files if name.startswith(("stl/assembly", "stl/parts", "bench/align"))}
    assert (len(kit), links) == (3, kit | {f"#{section}" for section in sections[1:]})
    assert not re.search(r"<script|<link|url\(|@import", page)


def test_bad_news_stands_out_of_a_verdict_that_passed(plan_for, report):
    report = changed(report, verdict=Verdict(passed=True, lines=["All is well.", "Caution: it is not."]))
    page = render(plan_for(), report)
    assert '<p>All is well.</p>\n<p class="bad">Caution: it is not.</p>' in page


def test_every_file_is_listed_with_a_purpose(stored):
    page = (stored.folder / "report.html").read_text(encoding="utf-8")
    unnamed = {name for name in [*stored.manifest.files, "manifest.json"] if name not in text_of(page, "files")}
    in_the_middle = {"bench/expected_stencil_2.png", *(f"stl/stencil_2.{end}" for end in ("stl", "svg", "dxf"))}
    assert unnamed == in_the_middle  # a row names its first and its last
    assert "<td></td>" not in page.partition('id="files"')[2]


def test_files_of_many_plates_are_a_range_and_mirroring_is_told(plan_for, report):
    plan = plan_for({"export.stl.mirror": True, "layers.count": 12})
    files = [f"stl/layer_{number}.stl" for number in range(1, 13)]
    listed = text_of(render(plan, report, files=files), "files")
    assert "stl/layer_1.stl to stl/layer_12.stl" in listed
    assert listed.count("Mirrored") == 1


def test_users_text_stays_text(plan_for, report):
    name = '"><u>$\\frac{$ & {{ 1 }}'
    plan = plan_for({}, [name, "b", "\udcff"])
    plan = replace(plan, design=plan.design.model_copy(update={"name": "<u>x&y"}))  # as a stored build may be named
    measured = Measured(model="thick", score=1, score_transformed=1, plates=[scan(1, "<u>.csv")])
    report = changed(report, measured=measured, warnings=["<u>"], verdict=Verdict(passed=True, lines=["`<u>` <u>"]))
    assert "<u>" not in summary_html(plan.design, plan.geometry, report, random_levels(plan.geometry))
    page = render(plan, report, scanned={0: np.zeros(plan.geometry.grid.shape)}, files=["<u>"]).encode().decode()
    assert "<u>" not in page
    assert name in text_of(page, "behaviour")
    assert "<u>.csv" in text_of(page, "measured")


def test_plates_mount_by_their_flat_sides_and_modulators_at_the_planes(plan_for, report):
    plates, modulators = plan_for(), plan_for({"process.name": "slm"})
    for number, z in enumerate(plates.geometry.mounts()[:-1], start=1):
        assert f"plate {number} {1000 * z:.2f} mm" in text_of(render(plates, report), "mounting")
    shown = text_of(render(modulators, report), "mounting")
    assert "modulator 1 7.50 mm 7.50 mm modulator 2 15.00 mm 7.50 mm detectors 22.50 mm" in shown
    assert not re.search("flat side|thickness|length", shown)


def lenses(*places):
    return {"elements": [{"kind": "lens", "gap": gap, "at": at, "focal_length": "10 mm"} for gap, at in places]}


def test_fixed_elements_are_listed_and_drawn_between_the_layers(plan_for, report):
    plan = plan_for({"process.name": "slm"} | lenses((2, "5 mm"), (0, "2 mm")))
    page = render(plan, report)
    shown = text_of(page, "mounting")
    assert "lens (E2) 2.00 mm 2.00 mm focal_length = 10 mm modulator 1 7.50 mm 5.50 mm" in shown
    assert "lens (E1) 20.00 mm 5.00 mm focal_length = 10 mm detectors 22.50 mm 2.50 mm" in shown
    view = side_view(Mounting(plan.geometry, view_of(plan.design)), random_levels(plan.geometry))
    assert view.elements == pytest.approx([view.length * 2 / 22.5, view.length * 20 / 22.5], abs=0.11)
    assert page.count('class="element"') == 2


def test_real_plates_push_a_fixed_element_out_as_far_as_the_detectors(plan_for):
    plan = plan_for(lenses((0, "2 mm"), (2, "5 mm")))
    before, behind = Mounting(plan.geometry, view_of(plan.design)).elements
    assert before.z == 0.002
    assert plan.geometry.mounts()[-1] - behind.z == pytest.approx(0.0075 - 0.005)
    assert behind.z > 0.0201


def test_elements_at_the_ends_of_a_free_gap_touch_the_plates(plan_for):
    geometry = plan_for().geometry
    plan = plan_for(lenses(*((1, f"{at!r} m") for at in geometry.hardware.free_span(geometry, 1))))
    first_plate, second_plate, _ = geometry.mounts()
    places = [element.z for element in Mounting(plan.geometry, view_of(plan.design)).elements]
    assert places == pytest.approx([first_plate + geometry.plate.top, second_plate])


def test_summary_stands_alone_and_styles_only_itself(stored, report):
    summary = summary_html(stored.plan.design, stored.plan.geometry, report, stored.levels)
    assert report.verdict.lines[0] in summary
    assert "trained levels, thick model" in summary
    assert summary.count('src="data:image/png') == 2
    assert not re.search(r"<(style|script|link|html|body)| id=|href=", summary)
    assert len(summary) < 20_000


def test_visible_light_is_mounted_in_micrometres(plan_for, report):
    plan = plan_for(VISIBLE)
    assert f"detectors {1e6 * plan.geometry.mounts()[-1]:.2f} um" in text_of(render(plan, report), "mounting")


@pytest.mark.parametrize(
    ("spacing", "caption"), [("10 lambda", "To scale."), ("400 lambda", "enlarged 10 times"), ("2.2 lambda", "reduced")]
)
def test_side_view_is_to_scale_or_says_how_it_is_not(plan_for, report, spacing, caption):
    plan = plan_for({"layers.spacing": spacing})
    geometry = plan.geometry
    view = side_view(Mounting(geometry, view_of(plan.design)), random_levels(geometry))
    mounts = geometry.mounts()
    flat_sides = [float(re.match(r"M(\S+)", path)[1]) for path in view.layers]
    assert flat_sides == pytest.approx([view.length * z / mounts[-1] for z in mounts[:-1]], abs=0.11)
    assert view.height / view.length == pytest.approx(view.stretch * geometry.grid.height / mounts[-1], rel=0.01)
    assert caption in text_of(render(plan, report), "mounting")


def test_maps_show_each_pixel_in_its_place(plan_for):
    plan = plan_for()
    levels = random_levels(plan.geometry)
    maps = layer_maps(plan.geometry, levels, view_of(plan.design))
    assert np.array_equal([pixels(uri) for uri in maps.pictures], levels * 17)


def test_modulator_maps_are_the_bitmaps(stored):
    maps = layer_maps(stored.plan.geometry, stored.arrays("adapted.npz")["levels"], ModulatorsView(stored.plan.design))
    shown = pixels(maps.pictures[0]).astype(int)
    assert np.abs(shown - np.asarray(Image.open(stored.folder / "slm/layer_1.png"))).max() <= 1


def test_only_uneven_levels_get_a_table(plan_for, report):
    uneven = plan_for({"layers.print_layer": "25 um"})
    assert "0: 500 um 1: 550 um 2: 625 um" in text_of(render(uneven, report), "layers")
    assert "each level" not in render(plan_for({"layers.print_layer": "0 m"}), report)


def test_outline_surrounds_the_light_on_its_detector(plan_for):
    geometry = plan_for({"layers.pixels": [61, 80]}).geometry
    (x, y), detector, light = geometry.grid.centres(), geometry.detectors[0], random_light(geometry)
    light["intensity"][0, np.abs(y - detector.y).argmin(), np.abs(x - detector.x).argmin()] = 100
    shown, box = pixels(samples(geometry, "abc", light)[0].light), outlines(geometry)[0]
    row, col = np.unravel_index(shown.argmax(), shown.shape)
    assert (row + 0.5, col + 0.5) == pytest.approx((box.top + box.side / 2, box.left + box.side / 2), abs=0.51)


def test_misread_and_dark_samples_are_shown(plan_for, report):
    plan = plan_for()
    light = random_light(plan.geometry) | {"scores": np.zeros((3, 3))}
    light["intensity"] *= 0
    assert "“b” read as “a”" in text_of(render(plan, report, light), "behaviour")


def test_error_map_is_measured_minus_design_from_the_newest_scan(plan_for):
    geometry = plan_for().geometry
    levels = random_levels(geometry)
    made = geometry.plate.thickness(levels)
    made[1, :5] += 1e-4
    report = Report(kept=[scan(1), scan(2, "old.csv")], measured=Measured(plates=[scan(2, "new.csv")]))
    first, second = measured_plates(geometry.plate, levels, dict(enumerate(made)), report)
    assert (first.number, first.kept, set(pixels(first.picture).flat)) == (1, True, {128})
    assert (dict(second.facts)["scan"], second.bar.high) == ("new.csv", "100 um too thick")
    assert pixels(second.picture)[:, 0].tolist() == [255] * 5 + [128] * 26


@pytest.mark.parametrize("higher_is_better", [True, False])
@pytest.mark.parametrize("spread", [0, 0.0003, 0.05])
def test_histogram_colours_agree_with_the_yield(report, spread, higher_is_better):
    accuracies = np.random.default_rng(0).normal(0.9412, spread, 200).round(4).clip(0, 1)
    tolerance = changed(report.tolerance, draws=200, required=0.9412, scores=accuracies.tolist())
    chart = histogram(tolerance, replace(ACCURACY, higher_is_better=higher_is_better), 10_000)
    passing = accuracies >= 0.9412 if higher_is_better else accuracies <= 0.9412
    assert sum(bar.height for bar in chart.bars if bar.style == "pass") == passing.sum()
    assert all(bar.height == ((bar.left < accuracies) & (accuracies < bar.right)).sum() for bar in chart.bars)
    assert all(chart.x.low <= mark.x <= chart.x.high for mark in chart.marks)


def test_budget_marks_the_requirement_the_stated_size_and_the_limit(plan_for, report):
    unbounded = changed(SHIFT, key="bow", size=0, limit=2e-4, limit_reached=False)
    report = with_tolerance(report, required=0.98, nominal=1, errors=[SHIFT, unbounded])
    lines = budget(report.tolerance, ACCURACY, "plate")
    marks = [{mark.style: mark.x or mark.y for mark in line.chart.marks} for line in lines]
    assert marks == [{"required": 0.98, "stated": 5e-5, "limit": 1.5e-4}, {"required": 0.98}]
    shown = text_of(render(plan_for(), report), "errors")
    assert "shift a plate moved sideways 50 um 150 um 99.00% bow" in shown
    assert "over 200 um" in shown


def test_every_error_has_a_meaning():
    assert set(MEANINGS) == set(ERROR_KEYS)


def test_signal_without_a_source_or_without_hope(report):
    signal = changed(report.signal, source_power=None, power=None, accuracy=None, least_source_power=None)
    _, source, _, least = (value for _, value in signal_rows(signal, 0.9, has_camera=False))
    assert "process.source_power" in source
    assert least == "no power is enough"


def test_page_says_what_was_not_done(plan_for, report):
    nothing = dict.fromkeys(("mean", "p05", "passing", "yield_interval")) | {"scores": (), "shortcut_errors": ()}
    report = with_tolerance(report, **nothing, draws=0, transformed=changed(report.tolerance.transformed, **nothing))
    report = changed(report, training=changed(report.training, scores=()))
    page = render(plan_for(), report, light={})
    assert "not simulated" in text_of(page, "errors")
    assert "Nothing was trained" in page
    assert "light.npz is missing" in text_of(page, "behaviour")


def test_long_training_is_averaged(report):
    points = score_curve(changed(report.training, scores=(0, 1) * 30_000), ACCURACY, "", "step").points
    assert (len(points), {accuracy for _, accuracy in points}) == (300, {0.5})


def test_confusion_rows_are_the_true_class():
    shown = confusion("abc", [[6, 2, 0], [0, 0, 0], [1, 0, 3]])
    assert shown.rows[0] == ("a", [(6, 0.75), (2, 0.25), (0, 0)])
    assert shown.mistakes == [("a", "b", 2), ("c", "a", 1)]


def test_one_plate_and_two_differential_classes(plan_for, report):
    page = render(plan_for({"layers.count": 1, "detectors.scheme": "differential"}, "ab"), report)
    assert (page.count("Map of plate"), page.count('class="own minus"')) == (1, 2)
    assert "b (−)" in text_of(page, "mounting")


def test_largest_page_stays_small(plan_for, report):
    overrides = {"layers.count": 64, "layers.pixels": 200, "layers.bits": 8, "material.kappa": 0}
    overrides |= {"detectors.scheme": "differential", "detectors.field": "80 lambda"}
    plan = plan_for(overrides, map(str, range(100)))
    scanned = dict(enumerate(np.random.default_rng(1).normal(1e-3, 1e-4, (64, 200, 200))))
    report = with_tolerance(changed(report, kept=[scan(number + 1) for number in scanned]), errors=[SHIFT] * 25)
    page = render(plan, report, scanned=scanned)
    assert page.count("Map of plate") == page.count("Error map of plate") == 64
    assert "leave out some rows" in page
    assert len(page.encode()) < 3e6


def test_page_needs_no_slow_imports():
    probe = "import sys, d2fab.report.page; print(*{'torch', 'matplotlib'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", probe], capture_output=True, check=True).stdout.split() == []
