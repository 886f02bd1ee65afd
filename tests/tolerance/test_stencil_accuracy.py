import json

import numpy as np
import pytest
import torch

from d2fab.data.splits import Split
from d2fab.errors import InputError
from d2fab.fab.exports import format_named
from d2fab.fab.format import Job
from d2fab.fab.stl.accessories import export
from d2fab.fab.stl.accessories.stencils import read_stencil
from d2fab.optics.matrix import Matrix
from d2fab.tolerance.modelled import ModelledStack
from d2fab.tolerance.stencils import _quickest_route, stencil_figures

COUNT = 24
STL = format_named("stl")


@pytest.fixture(scope="module")
def test_set():
    rng = np.random.default_rng(0)
    return Split(rng.integers(60, 256, (COUNT, 8, 8), dtype=np.uint8), np.arange(COUNT) % 3)


def exported(plan_with, folder, test_set, hold):
    """Random plates and pictures, whose classes turn on small changes. Every picture has a file."""
    plan = plan_with({"export.stl.stencils.count": COUNT, "export.stl.stencils.hold": hold, "input.size": "12 mm"})
    design, geometry = plan.design, plan.geometry
    levels = np.random.default_rng(1).integers(0, 16, (geometry.layers, *geometry.grid.shape))
    (folder / "stl").mkdir(parents=True)
    export.write(folder, Job(design, geometry, levels, lambda: (test_set.pictures, test_set.labels)))
    return design, geometry, ModelledStack(geometry, geometry.plate.thickness(levels), "thin").system


def test_the_figures_are_those_of_the_files(plan_with, tmp_path, test_set):
    figures = {}
    for hold in ("bridges", "backing"):
        design, geometry, system = exported(plan_with, tmp_path / hold, test_set, hold)
        plate, stems = geometry.plate, [tmp_path / hold / f"stl/stencil_{k + 1}" for k in range(COUNT)]
        openings = np.stack([read_stencil(stem, design, geometry) for stem in stems])
        slabs = plate.face_transmittance * plate.transmission(np.array([plate.bottom, plate.top]))
        clear = slabs[0] if hold == "backing" else 1 + 0j

        for name, wall in (("accuracy_uncoated", slabs[1]), ("accuracy", 0)):
            objects = torch.from_numpy(np.where(openings, clear, wall)).to(torch.complex64)
            classes = system.detectors.powers(system.on_detectors(objects)).argmax(1).numpy()
            # With the reference's classes as the labels, one picture read otherwise shows.
            found = stencil_figures(STL, design, geometry, tmp_path / hold, Split(test_set.pictures, classes), system)
            assert getattr(found, name) == 1
        assert [each.read_as for each in found.files] == classes.tolist() and len(set(classes)) > 1
        assert found.backing_transmittance == pytest.approx(abs(clear) ** 2)
        figures[hold] = json.loads(
            stencil_figures(STL, design, geometry, tmp_path / hold, test_set, system).model_dump_json(by_alias=True)
        )
        assert figures[hold]["accuracy"] == np.mean([x["class"] == x["read_as"] for x in figures[hold]["files"]])
    assert figures["backing"]["accuracy_foil"] == figures["bridges"]["accuracy"]

    (tmp_path / "backing/stl/stencil_1.stl").write_bytes(b"")
    with pytest.raises(InputError, match=r"stencil_1\.stl"):
        stencil_figures(STL, design, geometry, tmp_path / "backing", test_set, system)


def test_the_matrix_of_a_small_window_reads_stencils_as_the_plates_do(plan_with):
    geometry = plan_with().geometry
    levels = np.random.default_rng(1).integers(0, 16, (geometry.layers, *geometry.grid.shape))
    system = ModelledStack(geometry, geometry.plate.thickness(levels), "thick").system
    window = geometry.grid.within(0.8e-3)
    objects = torch.rand(3, *window.shape, generator=torch.manual_seed(0))
    route = _quickest_route(system, window, 1000)
    assert isinstance(route, Matrix)
    assert torch.allclose(route(objects), system.on_detectors(objects), atol=1e-5)
