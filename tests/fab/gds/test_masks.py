import re
import shutil
from itertools import combinations

import gdstk
import numpy as np
import pytest
import shapely

from d2fab.design.values import KeyProblem
from d2fab.errors import InputError
from d2fab.fab.exports import format_named
from d2fab.fab.gds import gds, marks
from d2fab.fab.gds.export import die_and_wafer
from d2fab.fab.gds.pattern import Pattern


@pytest.fixture(scope="module")
def everything(case, extras):
    made = case(**extras, level_layers=True, greyscale=True, bias="0.2 um")
    name = "Main {{ 7 }} <b>é光" + "x" * 100  # as a stored build's may be
    made.design = made.design.model_copy(update={"name": name})
    return made.write()


def contents(made):
    return {f"gds/{path.name}": path.read_bytes() for path in (made.folder / "gds").iterdir()}


def test_plain_masks_without_a_sheet_are_only_the_layer_files(case):
    made = case(order_sheet=False).write()
    assert (
        set(contents(made))
        == set(format_named("gds").files(made.design, made.geometry))
        == {"gds/layer_1.gds", "gds/layer_2.gds"}
    )
    assert made.advice() == made.violations() == []


def test_the_files_are_those_announced_and_the_same_twice(everything):
    first = contents(everything)
    assert set(first) == set(format_named("gds").files(everything.design, everything.geometry))
    assert len(first) == 15
    assert contents(everything.write()) == first


def test_the_wafer_is_portable_and_its_dies_lie_apart_and_inside_it(everything):
    library = gdstk.read_gds(everything.folder / "gds/wafer.gds")
    assert [cell.name for cell in library.cells] == ["wafer", "layer_1", "layer_2"]
    assert not any(cell.labels or cell.paths for cell in library.cells)
    polygons = library.cells[0].get_polygons()
    assert {polygon.layer for polygon in polygons} == {1, 2, 3, 20, 30, 31}
    assert max(polygon.size for polygon in polygons) <= 199
    (wafer,), dies = ([shapely.Polygon(each.points) for each in polygons if each.layer == k] for k in (31, 30))
    assert shapely.contains(
        wafer, shapely.points([point for each in polygons if each.layer < 31 for point in each.points])
    ).all()
    assert [a.distance(b) for a, b in combinations(dies, 2)] == [pytest.approx(200)]
    assert [die.centroid.coords[0] for die in dies] == pytest.approx(np.array(everything.facts["wafer"]["dies"]) * 1e6)


def test_a_long_name_stays_inside_the_die_and_clear_of_the_cross_hairs(everything):
    die, _ = die_and_wafer(everything.design, everything.geometry)
    (right, top), flat = die.half_size, np.full(die.grid.shape, 7)
    boxes = die.mask(flat, 1, 2).boxes()
    lettering = boxes[boxes[:, 1] > top / 2]
    assert 0 < np.abs(lettering[:, [0, 2]]).max() < right - 84 * die.line


def test_the_sheet_states_the_order(everything):
    sheet = everything.sheet
    assert "ORDER SHEET: Main {{ 7 }} <b>é光x" in sheet
    assert re.search(r"ETCH3 +3 +clear +4\.4 um +3\.6 um +400 nm", sheet)
    assert re.search(
        r"1\. Pattern ETCH1, which defines the marks\. Etch 100 nm.*\n2\..*\n3\..*\n4\. Coat.*\n5\..* dice", sheet
    )
    assert all(
        words in sheet for words in ("5 inch", "CLEAR for positive", "RIGHT READING, CHROME DOWN", "200 nm outwards")
    )


def test_tone_and_mirror_change_the_order(case):
    made = case(tone="dark", mirror=True).write()
    assert all(words in made.sheet for words in ("DARK for positive", "RIGHT READING, CHROME UP", "are kept"))


@pytest.mark.parametrize("mirror", [False, True])
def test_a_direct_writer_is_told_to_undo_the_mirror(case, mirror):
    assert ("mirror them back" in case(greyscale=True, mirror=mirror).write().sheet) == mirror


def test_the_smallest_feature_is_measured(case):
    made = case(order_sheet=True)
    made.levels[:] = 7
    made.levels[1, 2:5, 1:5] = made.levels[1, 2:5, 7:11] = 5
    found = [(mask["smallest_width"], mask["smallest_space"]) for mask in made.write().facts["masks"]]
    assert found == [(None, None), (24e-6, 16e-6), (None, None)]
    assert "ETCH1 is empty" in made.sheet


def test_each_later_mask_has_its_own_target_and_shows_it_in_either_resist():
    first, *later = marks.alignment_sites(["2", "3"], 16)
    for mask in later:
        left, bottom, right, top = *mask.boxes()[:, :2].min(axis=0), *mask.boxes()[:, 2:].max(axis=0)
        assert (first - mask).covers([left + 26 * 16], [bottom + 26 * 16]).all()  # the cross's centre, under chrome
        halves = [Pattern.of_boxes([box]) for box in ((left, bottom, 0, top), (0, bottom, right, top))]
        positive, negative = first - (first - (halves[0] - (halves[0] - mask))), first - (first - (halves[1] - mask))
        assert len(positive.boxes()) > 4 * marks.VERNIER_BARS < len(negative.boxes())
    assert np.array_equal((later[0] - later[1]).boxes(), later[0].boxes())


@pytest.mark.parametrize("bars", [-8, -1, 0, 3])
def test_the_verniers_read_as_the_sheet_says(bars):
    first, later = marks.alignment_sites(["2"], 4000)
    moved = later.moved(bars * marks.vernier_step(4000), 0)
    fixed, sliding = (
        np.sort(boxes[(boxes[:, 0] > 0) & (boxes[:, side] == 22 * 4000), 0])
        for boxes, side in ((first.boxes(), 3), (moved.boxes(), 1))
    )
    assert np.flatnonzero(fixed == sliding).tolist() == [marks.VERNIER_BARS - bars]


def test_every_letter_is_drawn_whole_and_no_finer_than_the_marks():
    words = "".join(map(chr, range(32, 127)))
    pattern = marks.text(words, 1)
    boxes = pattern.boxes()
    assert np.prod(boxes[:, 2:] - boxes[:, :2], axis=1).sum() == sum(p.area() for p in gdstk.text(words, 32, (0, 0)))
    assert min(pattern.least(gaps=False), pattern.least(gaps=True)) >= 1


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ({}, {"bias": "0.2 um"}),
        ({"bias": "0.2 um"}, {}),
        ({"bias": "-0.2 um"}, {"bias": "0.2 um"}),
        ({"tone": "dark"}, {}),
    ],
)
def test_bias_and_tone_are_read_from_the_geometry(case, written, expected):
    made = case(**expected)
    made.folder = case(**written).write().folder
    with pytest.raises(InputError, match=r"layer_1\.gds has polygons off the edges"):
        made.read()


@pytest.mark.parametrize("name", ["layer_2.oas", "wafer.gds", "wafer.oas", "levels_1.gds", "grey_2.png", "grey_1.bmp"])
def test_every_file_is_read_back(case, name):
    settings = {"wafer": "50 mm", "level_layers": True, "greyscale": True, "oasis": name.endswith(".oas")}
    made, other = case(**settings).write(), case(seed=1, **settings).write()
    shutil.copy(other.folder / "gds" / name, made.folder / "gds")
    with pytest.raises(InputError, match=rf"{name} differs from.*d2fab export"):
        made.read()


def test_an_oasis_file_cut_or_changed_anywhere_is_refused(case):
    path = case({"layers.bits": 1}, oasis=True).write().folder / "gds/layer_1.oas"
    data = path.read_bytes()
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 0x55]) + data[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(InputError, match=r"damaged|not an OASIS"):
                gds.read_layout(path, 1e-9)


def test_reading_a_large_file_in_parts_gives_the_same(everything, monkeypatch):
    path = everything.folder / "gds/wafer.gds"
    whole = gds.read_layout(path, 1e-9)
    monkeypatch.setattr(gds, "_BYTES_A_PASS", path.stat().st_size // 3)
    monkeypatch.setattr(gds, "_POLYGONS_A_BATCH", 100)
    assert gds.read_layout(path, 1e-9).same_polygons(whole)


@pytest.mark.parametrize(
    ("settings", "key", "words"),
    [
        ({"bias": "-4 um"}, "bias", "half the pitch"),
        ({"bias": "9000 m"}, "bias", "32 bits"),
        ({"bias": "2 um", "marks": True}, "mark_width", "wipe out"),
        ({"border": "9000 m"}, "border", "32 bits"),
        ({"wafer": "9000 m"}, "wafer", "32 bits"),
        ({"greyscale": True, "grey_pixel": "3 um"}, "grey_pixel", '"4 um" or "2.66666667 um"'),
        ({"greyscale": True, "grey_pixel": "1 nm"}, "grey_pixel", "8192"),
    ],
)
def test_what_cannot_be_drawn_is_refused_by_key(case, settings, key, words):
    with pytest.raises(KeyProblem, match=words) as refusal:
        case(**settings)
    assert refusal.value.key == f"export.gds.{key}"


@pytest.mark.parametrize(("key", "small"), [("border", "0.2 mm"), ("wafer", "8 mm")])
def test_the_size_that_a_refusal_names_works(case, extras, key, small):
    with pytest.raises(KeyProblem, match="give at least") as refusal:
        case(**extras | {key: small})
    assert refusal.value.key == f"export.gds.{key}"
    made = case(**extras | {key: re.search('"(.*)"', str(refusal.value))[1]}).write()
    np.testing.assert_array_equal(made.read(), made.geometry.plate.thickness(made.levels))
    assert made.violations() == []


@pytest.mark.parametrize(
    ("design", "settings", "words"),
    [
        ({"layers.pitch": "8.0003 um"}, {}, "edges are off the database grid of 1 nm, and move by up to 0.5 nm"),
        ({"layers.pitch": "335 nm", "layers.pixels": 41}, {}, "database unit is 0.1 nm"),
        ({}, {"wafer": "5 m"}, "unit is 10 nm, since at the usual 1 nm 32-bit coordinates would overflow"),
        ({}, {"bias": "0.4 nm"}, "bias: is off the database grid of 1 nm, and is written as 0 nm"),
        ({}, {"surround": True}, "nothing to be aligned to"),
        ({}, {"depth_curve": "gone.csv"}, "greyscale: is off"),
    ],
)
def test_nothing_is_rounded_or_ignored_silently(case, design, settings, words):
    (advice,) = case(design, **settings).advice()
    assert advice.startswith("export.gds") and words in advice
