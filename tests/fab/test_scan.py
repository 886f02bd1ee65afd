import json
import sys

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from d2fab import InputError
from d2fab.design.grid import Grid
from d2fab.fab.scan import measure_plate

# Oblong, so that a transposed axis would show.
GRID = Grid(36, 44, 400e-6)
BASE, STEP = 500e-6, 65e-6
DESIGN = BASE + STEP * np.random.default_rng(0).integers(16, size=(3, *GRID.shape))
# The part differs from its design, so returning the design would fail.
ERROR = np.random.default_rng(1).normal(0, 20e-6, GRID.shape)
PART = DESIGN[1] + ERROR - ERROR.mean()


def scan_of(part, *, density=3.3, degrees=2.0, offset=(0, 0), tilt=(0, 0), holes=0.0, noise=2e-6, aspect=1, seed=0):
    """Heights in metres of a part on a table. `offset` is in pixels and `tilt` in radians, both along (x, y)."""
    rng = np.random.default_rng(seed)
    side = round(1.35 * max(part.shape) * density)
    axes = [(np.arange(n) - (n - 1) / 2) / density for n in (round(side / aspect), side)]
    y, x = np.meshgrid(-aspect * axes[0], axes[1], indexing="ij")
    on_plate = (x - offset[0] + 1j * (y - offset[1])) * np.exp(-1j * np.radians(degrees))
    indices = (part.shape[0] - 1) / 2 - on_plate.imag, (part.shape[1] - 1) / 2 + on_plate.real
    heights = ndimage.map_coordinates(part, indices, order=0, mode="grid-constant")
    heights += (tilt[0] * x + tilt[1] * y) * GRID.pitch - 0.3e-3 + rng.normal(0, noise, x.shape)
    heights[rng.random(x.shape) < holes] = np.nan
    return heights


@pytest.fixture(scope="module")
def measure(tmp_path_factory):
    """Plate 2, from an array."""
    path = tmp_path_factory.mktemp("scan") / "scan.npy"

    def run(heights, design=DESIGN, layer=1, **options):
        np.save(path, heights)
        return measure_plate(path, design, layer, Grid(*design.shape[1:], GRID.pitch), **options)

    return run


def rms_error(plate, part=PART):
    return np.sqrt(np.mean((plate.thickness - part)[~plate.filled] ** 2))


def pairs(limit):
    return st.tuples(st.floats(-limit, limit), st.floats(-limit, limit))


@given(
    density=st.floats(2, 4.5),
    skew=st.floats(-14, 14),
    quarter=st.integers(0, 3),
    offset=pairs(3),
    tilt=pairs(0.03),
    holes=st.floats(0, 0.2),
    seed=st.integers(0, 999),
)
def test_the_part_and_its_pose_are_recovered(measure, density, skew, quarter, offset, tilt, holes, seed):
    degrees = skew + 90 * quarter
    plate = measure(scan_of(PART, density=density, degrees=degrees, offset=offset, tilt=tilt, holes=holes, seed=seed))
    assert rms_error(plate) < 4e-6
    assert plate.filled.mean() < 0.02 + holes
    assert plate.facts["pitch"] == pytest.approx(GRID.pitch / density, rel=0.01)
    assert abs(np.angle(np.exp(1j * (plate.facts["rotation"] - np.radians(degrees))))) < 0.01
    assert plate.facts["offset"] == pytest.approx(np.multiply(offset, GRID.pitch), abs=0.3 * GRID.pitch)
    # The tilt is reported along the plate's axes.
    along_plate = complex(*tilt) * np.exp(-1j * np.radians(degrees))
    assert plate.facts["tilt"] == pytest.approx([along_plate.real, along_plate.imag], abs=1e-3)
