"""A large plate is meshed and written a slab at a time, which must leave no trace in its files."""

import numpy as np
import pytest

from d2fab.design.export.stl import Stl
from d2fab.design.grid import Grid
from d2fab.errors import InputError
from d2fab.fab.stl import mountains
from d2fab.fab.stl.facets import write_facets
from d2fab.fab.stl.mesh import terrain_mesh, terrain_patches
from d2fab.fab.stl.stl import read_stl, write_stl
from d2fab.fab.stl.terrain import plate_terrain

PITCH = 397.5e-6


def random_plate(shape, levels):
    return (1 + np.random.default_rng(0).integers(levels, size=shape) / levels) * 1e-3


def sparse_plate():
    """A few bridges in large faces, whose needles must be flipped."""
    thickness = np.full((60, 200), 1e-3)
    for row, col in [(10, 10), (10, 190), (50, 11), (30, 100)]:
        thickness[row, col] = thickness[row + 1, col + 1] = 2e-3
    return thickness


PLATES = {
    "2 levels": random_plate((21, 30), 2),
    "16 levels": random_plate((30, 21), 16),
    "a level a pixel": random_plate((17, 18), 10_000),
    "one row": random_plate((1, 300), 4),
    "one column": random_plate((300, 1), 4),
    "sparse": sparse_plate(),
}


@pytest.mark.parametrize("plate", PLATES)
@pytest.mark.parametrize("size", [7, 400])
def test_slabs_of_any_size_give_the_same_bytes(tmp_path, monkeypatch, plate, size):
    write_stl(tmp_path / "whole.stl", PLATES[plate], PITCH)
    for name in ("mesh._SLAB", "mesh._BAND", "facets._BATCH"):
        monkeypatch.setattr(f"d2fab.fab.stl.{name}", size)
    write_stl(tmp_path / "slabs.stl", PLATES[plate], PITCH)
    assert (tmp_path / "slabs.stl").read_bytes() == (tmp_path / "whole.stl").read_bytes()


def test_slabs_of_any_size_number_the_vertices_alike(monkeypatch):
    terrain = plate_terrain(PLATES["16 levels"], PITCH)
    vertices, faces = terrain_mesh(terrain)
    few = len(list(terrain_patches(terrain)))
    monkeypatch.setattr("d2fab.fab.stl.mesh._SLAB", 100)
    assert len(list(terrain_patches(terrain))) > 5 * few
    sliced_vertices, sliced_faces = terrain_mesh(terrain)
    np.testing.assert_array_equal(sliced_vertices, vertices)
    np.testing.assert_array_equal(sliced_faces, faces)


def test_asking_for_copies_does_not_change_the_stl(tmp_path):
    write_stl(tmp_path / "alone.stl", PLATES["16 levels"], PITCH)
    write_stl(tmp_path / "copied.stl", PLATES["16 levels"], PITCH, settings=Stl(unit="um", with_3mf=True))
    assert (tmp_path / "copied.stl").read_bytes() == (tmp_path / "alone.stl").read_bytes()


def test_a_file_whose_writing_stopped_between_slabs_is_refused(tmp_path):
    def interrupted():
        yield next(terrain_patches(plate_terrain(PLATES["2 levels"], PITCH)))
        raise MemoryError

    with pytest.raises(MemoryError):
        write_facets(tmp_path / "layer_1.stl", interrupted(), "mm")
    with pytest.raises(InputError, match="cut short"):
        read_stl(tmp_path / "layer_1.stl", Grid(21, 30, PITCH))


@pytest.mark.parametrize("bits", [0, 53, 54, 60])
def test_keys_of_any_size_are_sorted_with_ties_in_their_order(bits):
    keys = np.random.default_rng(0).integers(8, size=100) << bits
    in_order, order = mountains._sort(keys)
    np.testing.assert_array_equal(order, np.argsort(keys, kind="stable"))
    np.testing.assert_array_equal(in_order, np.sort(keys))
