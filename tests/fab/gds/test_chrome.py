"""The stencil mask and the aperture mask, read by gdstk alone."""

import csv

import gdstk
import numpy as np
import pytest

from d2fab.data.splits import Split
from d2fab.errors import InputError
from d2fab.fab.exports import format_named, violations
from d2fab.fab.format import Job
from d2fab.tolerance.modelled import ModelledStack
from d2fab.tolerance.stencils import stencil_figures

GDS = format_named("gds")
ETCHED = {
    "light.wavelength": "633 nm",
    "material": {"n": 1.457},
    "layers": {"count": 2, "pixels": 24, "pitch": "8 um", "spacing": "2 mm", "thickness": ["0.5 mm", "auto"]},
    "input.size": "64 um",  # one pixel for each of a picture's
    "detectors": {"size": "16 um", "positions": [["-48 um", "24 um"], ["8 um", "40 um"], ["32 um", "-56 um"]]},
    "robustness": {},
    "export": {"gds": {}},
}
# No two of these are alike when they are flipped, and no two walls meet at a corner.
PICTURES = np.zeros((3, 8, 8), np.uint8)
PICTURES[0, :2, :5] = 255
PICTURES[1, 2:, 6] = 140
PICTURES[1, :3, :2] = 120
PICTURES[2, 3:, :4] = 255
PICTURES[2, 5, 1] = 0
LABELS = np.arange(3)


def written(plan, folder, random_levels):
    job = Job(plan.design, plan.geometry, random_levels(plan.geometry), lambda: (PICTURES, LABELS))
    (folder / "gds").mkdir()
    GDS.write(folder, job)
    GDS.write_sheets(folder, job)
    return job


def polygons(path):
    return gdstk.read_gds(path).top_level()[0].polygons


@pytest.mark.parametrize("mirror", [False, True])
def test_the_masks_show_the_pictures_and_the_detectors_as_they_are_mounted(plan_with, tmp_path, random_levels, mirror):
    plan = plan_with(ETCHED | {"export.gds.mirror": mirror, "export.gds.tone": "dark", "export.gds.bias": "1 um"})
    written(plan, tmp_path, random_levels)
    through_the_glass = -1 if mirror else 1  # data is ordered chrome down, and mirrored data chrome up

    stencils = polygons(tmp_path / "gds/stencils.gds")
    along = 8 * np.arange(8) - 28
    for picture, (x, y) in zip(PICTURES, [(-2500, 2500), (2500, 2500), (-2500, -2500)], strict=True):
        points = [(-through_the_glass * (x + right), y - down) for down in along for right in along]
        assert np.array_equal(np.reshape(gdstk.inside(points, stencils), (8, 8)), picture > 127)

    near = [each for each in polygons(tmp_path / "gds/aperture.gds") if np.abs(each.points).max() < 1000]
    found = sorted((through_the_glass * each.points[:, 0].mean(), each.points[:, 1].mean()) for each in near)
    assert np.allclose(found, [(-48, 24), (8, 40), (32, -56)])
    assert [each.area() for each in near] == pytest.approx([16**2] * 3)


def test_the_figure_is_that_of_the_file_and_a_changed_file_is_noticed(plan_with, tmp_path, random_levels):
    plan = plan_with(ETCHED)
    job = written(plan, tmp_path, random_levels)
    design = plan.design
    geometry = plan.geometry
    rows = csv.DictReader((tmp_path / "gds/parts.csv").read_text(encoding="utf-8").splitlines())
    assert {"gds/stencils.gds", "gds/aperture.gds"} <= {row["files"] for row in rows}
    assert "3 test objects, 5 mm apart in rows of 2" in (tmp_path / "gds/order.txt").read_text(encoding="utf-8")
    assert np.array_equal([each for _, each in GDS.read_stencils(tmp_path, design, geometry)], PICTURES > 127)

    system = ModelledStack(geometry, job.thickness, "thin").system
    figures = stencil_figures(GDS, design, geometry, tmp_path, Split(PICTURES, LABELS), system)
    assert figures.hold == "glass"
    assert figures.accuracy == np.mean([each.read_as == each.label for each in figures.files])

    (tmp_path / "gds/stencils.gds").replace(tmp_path / "gds/aperture.gds")
    with pytest.raises(InputError, match=r"aperture\.gds does not have the detectors' openings"):
        GDS.read(tmp_path, design, geometry)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, (True, True)),
        ({"input.encoding": "phase"}, (False, True)),
        ({"detectors.size": "0.5 um"}, (True, False)),
        ({"export.gds.max_depth": "1 um"}, (False, False)),
    ],
)
def test_the_masks_come_if_they_can_be_made(plan_with, overrides, expected):
    design = plan_with(ETCHED | overrides).design
    assert (design.export.gds.stencils, design.export.gds.aperture) == expected


def test_masks_that_are_asked_for_and_cannot_be_made_are_named(plan_with):
    with pytest.raises(InputError, match=r"export\.gds\.stencils: a stencil blocks light"):
        plan_with(ETCHED | {"input.encoding": "phase", "export.gds.stencils": True})
    plan = plan_with(ETCHED | {"detectors.size": "0.5 um", "export.gds.aperture": True})
    (broken,) = violations(plan.design, plan.geometry)
    assert "gds/aperture.gds has an opening of 500 nm" in broken.text
