import gc
import importlib.util
import os
import shutil
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from helpers import bars
from hypothesis import settings
from tiny_builds import build_tiny

import d2fab
from d2fab.compiler.plan import make_plan

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
gc.set_threshold(50_000)  # compiling kernels and plotting make many small objects

# Oblong, odd and small, so that every test that uses it would notice a transposed axis.
# Its training is plain, which is quick; compiler/test_made_part.py has the defaults.
SMALL_DESIGN = """
name = "small"

[light]
wavelength = "0.75 mm"

[material]
n = 1.7227
kappa = 0.031

[layers]
count = 2
pixels = [31, 36]
pitch = "0.53 lambda"
spacing = "10 lambda"
thickness = ["0.66 lambda", "2 lambda"]

[input]
dataset = "bars.npz"
size = "8.48 lambda"

[detectors]
size = "2.12 lambda"
field = "12 lambda"

[robustness]
shift = "0.5 lambda"

[train]
steps = 25
errors = false
efficiency = 0
stencils = 0

[check]
draws = 3
curve_draws = 0
"""

DEVICE_DESIGN = """
name = "panel"

[light]
wavelength = "633 nm"

[device]
pixels = [120, 260]
pitch = "8 um"
incidence = "8 deg"

[layers]
count = 2
pixels = [24, 28]
pitch = "16 um"
spacing = "6 mm"

[input]
dataset = "bars.npz"
size = "192 um"

[detectors]
size = "64 um"
field = "256 um"

[train]
steps = 25
errors = false
efficiency = 0
stencils = 0

[check]
draws = 3
curve_draws = 0
"""

UNITARY_DESIGN = """
[light]
wavelength = "633 nm"

[material]
n = 1.457

[layers]
count = 2
pixels = [12, 14]
pitch = "16 um"
spacing = "1.5 mm"
thickness = ["0.1 mm", "auto"]

[unitary]
fill = 0.85
epochs = 15

[input]
dataset = "bars.npz"
size = "192 um"

[detectors]
size = "48 um"

[frames]
samples = [40, 3]
checked = 20
"""


class SkipWithoutInstruments:
    """An import hook that skips any test that comes to need SurfaceTopography, which Python 3.15 installs without."""

    def find_spec(self, name, path, target=None):
        if name == "SurfaceTopography":
            pytest.skip("SurfaceTopography is not installed")


if sys.version_info >= (3, 15) and not importlib.util.find_spec("SurfaceTopography"):
    sys.meta_path.append(SkipWithoutInstruments())


def pytest_collection_modifyitems(items):
    """The long files go first, so that the workers end together."""
    items.sort(key=lambda item: item.path.parent.name not in ("tests", "compiler", "runtime", "train", "optics"))


def write_small_design(folder, text=SMALL_DESIGN):
    (x_train, y_train), (x_test, y_test) = bars(300, 0), bars(150, 1)
    np.savez(folder / "bars.npz", x_train=x_train, y_train=y_train, x_test=x_test, y_test=y_test)
    (folder / "small.toml").write_text(text)
    return folder / "small.toml"


@pytest.fixture(scope="session", autouse=True)
def private_kernel_cache(tmp_path_factory):
    """New for each run of the tests, and shared by its workers."""
    own = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("D2FAB_KERNELS", str((own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "kernels"))
        yield


@pytest.fixture(scope="session")
def repository():
    return Path(__file__).parent.parent


@pytest.fixture(scope="session")
def cases(repository):
    """Files as people bring them. Shared: write nothing there."""
    return repository / "tests" / "cases"


@pytest.fixture
def design_file(tmp_path):
    return write_small_design(tmp_path)


@pytest.fixture(scope="session")
def plan_with(tmp_path_factory):
    """The small design's plan, with dotted keys overridden."""
    path = write_small_design(tmp_path_factory.mktemp("plan"))
    return lambda overrides=None: make_plan(path, overrides)


@pytest.fixture
def device_design_file(tmp_path):
    return write_small_design(tmp_path, DEVICE_DESIGN)


@pytest.fixture
def short_device_design_file(device_design_file):
    """With 18 test pictures, since whole frames are slow to simulate."""
    path = device_design_file.with_name("bars.npz")
    data = dict(np.load(path))
    np.savez(path, **data | {key: data[key][:18] for key in ("x_test", "y_test")})
    return device_design_file


@pytest.fixture(scope="session")
def device_plan_with(tmp_path_factory):
    path = write_small_design(tmp_path_factory.mktemp("plan"), DEVICE_DESIGN)
    return lambda overrides=None: make_plan(path, overrides)


@pytest.fixture(scope="session")
def unitary_design_file(tmp_path_factory):
    return write_small_design(tmp_path_factory.mktemp("design"), UNITARY_DESIGN)


@pytest.fixture(scope="session")
def small_build(tmp_path_factory):
    """Shared: copy it before changing it."""
    folder = tmp_path_factory.mktemp("small")
    return d2fab.build(write_small_design(folder), folder / "build", progress=False)


@pytest.fixture(scope="session")
def tiny_build(tmp_path_factory):
    """Gives the build of a task by its name in tiny_builds.py. Shared: copy it before changing it."""
    return cache(lambda name: build_tiny(name, tmp_path_factory.mktemp("tiny")))


@pytest.fixture
def folder(small_build, tmp_path):
    """A copy of the small build, which a test may change."""
    return Path(shutil.copytree(small_build.path, tmp_path / "copy"))


@pytest.fixture(scope="module")
def any_score_passes():
    """For files that test something else with layers too little trained to beat chance. Requirements still bind."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("d2fab.report.verdict.no_better_than_chance", lambda *_: ())
        patch.setattr("d2fab.report.verdict.collapse", lambda *_: ())
        yield


@pytest.fixture
def snapshot():
    """The bytes of every file of a build folder, leaving out its work in progress."""

    def read(folder):
        files = (path for path in folder.rglob("*") if path.is_file() and ".work" not in path.parts)
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}

    return read


@pytest.fixture
def plain_torch(monkeypatch):
    """For a grid of its own, whose kernels would take longer to compile than the test takes without them."""
    monkeypatch.setenv("D2FAB_KERNELS", "off")
