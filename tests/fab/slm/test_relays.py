import itertools
import math

import numpy as np
import pytest

SEPARATE = {"export.slm.tiled": False, "device.reflective": False, "device.incidence": "0 deg"}


def test_each_relay_images_its_part_onto_the_designs_plane_and_passes_every_ray(panel_plan, written):
    plan = panel_plan()
    folder, _, facts = written(plan)
    assert [relay["part"] for relay in facts["relays"]] == ["object", "camera"]
    assert "relay it there" in " ".join((folder / "slm/README.txt").read_text().split())
    for relay in facts["relays"]:
        near, far = relay["lenses"]
        for height, slope in itertools.product((-48e-6, 48e-6), (-633e-9 / 32e-6, 633e-9 / 32e-6)):
            ray = np.array([height, slope])
            for way in (near - 6e-3, far - near):
                ray[0] += way * ray[1]
                assert math.sqrt(2) * abs(ray[0]) < relay["diameter"] / 2
                ray[1] -= ray[0] / relay["focal_length"]
            ray[0] += (relay["distance"] - far) * ray[1]
            assert ray == pytest.approx([-height, -slope], abs=1e-9)
        assert 2 * near * math.sin(math.radians(2.5)) > relay["diameter"], "the two beams' lenses would touch"


def test_a_bench_with_room_needs_no_relay(panel_plan, written):
    assert written(panel_plan(SEPARATE | {"layers.spacing": "30 mm"}))[2]["relays"] == []
