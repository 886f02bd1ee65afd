"""What the files and the sheets say of plates on a substrate of another material."""

import numpy as np
import pytest
import shapely
from helpers import bars

from d2fab.fab.exports import format_named
from d2fab.fab.format import Job
from d2fab.fab.stl.card import card_notch
from d2fab.fab.stl.holder import holder_terrain, plan_holder

SLIP = {"substrate": {"thickness": "1 mm", "n": 1.52}}
PRINTED = {"export": {"stl": {"stencils": {"count": 0}, "aperture": False}}}
ETCHED = {
    "light.wavelength": "633 nm",
    "material": {"name": "su-8"},
    "substrate": {"thickness": "500 um", "name": "fused-silica"},
    "layers": {"count": 2, "pixels": 24, "pitch": "8 um", "spacing": "9 mm", "thickness": ["0.2 um", "1.2 um"]},
    "input.size": "96 um",
    "detectors": {},
    "export": {"gds": {"marks": False, "labels": False, "stencils": False}},
}


def kit_of(name, plan, levels):
    return format_named(name).kit(Job(plan.design, plan.geometry, levels, lambda: bars(12, 1)))


def test_only_the_relief_and_its_own_base_are_printed(plan_with, random_levels, write_format, tmp_path_factory):
    solids = []
    for keys in (PRINTED, PRINTED | SLIP):
        plan = plan_with(keys)
        folder = tmp_path_factory.mktemp("printed")
        write_format("stl", folder, plan, random_levels(plan.geometry))
        solids.append((folder / "stl/layer_1.stl").read_bytes())
    assert solids[0] == solids[1]


def test_a_slot_holds_the_plate_with_its_substrate_which_meets_no_rib(plan_with):
    bare = plan_with(PRINTED)
    plan = plan_with(PRINTED | SLIP)
    holder = plan_holder(plan.design, plan.geometry)
    slots = zip(holder.slots, plan_holder(bare.design, bare.geometry).slots, strict=True)
    wider = [(slot.end - slot.start) - (other.end - other.start) for slot, other in slots]
    assert wider == pytest.approx([0, 1e-3, 1e-3, 0])

    terrain = holder_terrain(holder, plan.design, plan.geometry)
    rows, cols = np.nonzero(terrain.z[terrain.rank] > 1.001 * holder.wall)
    cells = shapely.box(terrain.x[cols], terrain.y[rows], terrain.x[cols + 1], terrain.y[rows + 1])
    above_the_floor = shapely.union_all(cells)
    half = holder.card / 2
    for z in plan.geometry.mounts()[:-1]:
        assert above_the_floor.intersection(shapely.box(z, -half, z + 1e-3, half)).area < 1e-15
        in_the_notch = (z + 1e-3 + plan.geometry.plate.top / 2, card_notch(plan.design, plan.geometry).centroid.x)
        assert above_the_floor.contains(shapely.Point(in_the_notch))


def test_the_printed_kit_lists_it_and_measures_to_its_bare_face(plan_with, random_levels):
    plan = plan_with(PRINTED | SLIP)
    kit = kit_of("stl", plan, random_levels(plan.geometry))
    (item,) = (each for each in kit.items if each.name == "substrate")
    assert (item.action, item.count) == ("buy", 2)
    assert item.note.startswith("1 mm thick, of index 1.52")
    assert any("onto the middle of a substrate" in step for step in kit.steps)
    plates = [each for each in kit.stations if each.has_relief]
    assert {each.face for each in plates} == {"substrate's bare face"}
    np.testing.assert_allclose([each.span for each in plates], [(z, z + 2.5e-3) for z in plan.geometry.mounts()[:-1]])


def test_a_base_on_a_substrate_is_no_thin_wall_but_a_stencil_as_thin_is(plan_with):
    def broken(keys):
        plan = plan_with(PRINTED | {"export.stl.thinnest_wall": "1.6 mm", "export.stl.frame": False} | keys)
        return " ".join(format_named("stl").violations(plan.design, plan.geometry, None))

    assert "the plates are as thin as" in broken({})
    assert broken(SLIP) == ""
    assert "their cards are 1.5 mm thick" in broken(SLIP | {"export.stl.stencils": {"count": 1}})


def test_the_order_sheet_tells_the_film_from_the_wafer(plan_with, random_levels, write_format, tmp_path):
    plan = plan_with(ETCHED)
    levels = random_levels(plan.geometry)
    write_format("gds", tmp_path, plan, levels)
    sheet = (tmp_path / "gds/order.txt").read_text(encoding="utf-8")
    assert "Substrate: 500 um thick, of index 1.457 " in sheet
    assert "Film on it: 1.2 um thick before etching, of index 1.5707 " in sheet
    assert "The deepest level leaves 200 nm of the film." in sheet
    notes = {item.name: item.note for item in kit_of("gds", plan, levels).items}
    assert notes["substrate"].startswith("500 um thick")
    assert notes["film to be etched"].startswith("1.2 um thick")
