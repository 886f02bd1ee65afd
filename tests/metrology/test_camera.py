import numpy as np
import pytest
import tifffile
from PIL import Image

from d2fab.errors import InputError
from d2fab.metrology.camera import read_camera

LIGHT = np.random.default_rng(0).integers(0, 250, (20, 30))


@pytest.mark.parametrize(
    ("name", "pixels", "factor"),
    [
        ("a.png", LIGHT.astype(np.uint8), 1),
        ("a.png", np.dstack([LIGHT] * 3).astype(np.uint8), 1),
        ("a.png", (16 * LIGHT).astype(np.uint16), 16),
        ("a.TIF", (257 * LIGHT).astype(np.uint16), 257),
        ("a.tiff", (1e-6 * LIGHT).astype(np.float32), 1e-6),
    ],
)
def test_pictures_keep_their_linear_values(tmp_path, name, pixels, factor):
    if name.endswith("png"):
        Image.fromarray(pixels).save(tmp_path / name)
    else:
        tifffile.imwrite(tmp_path / name, pixels)
    np.testing.assert_allclose(read_camera(tmp_path).values[0], factor * LIGHT, rtol=1e-6)


def test_dark_picture_is_taken_off_and_large_ones_are_averaged(tmp_path):
    large = LIGHT.repeat(30, 0).repeat(30, 1)
    Image.fromarray((large + 100).astype(np.uint16)).save(tmp_path / "stencil_1.png")
    Image.fromarray(np.full(large.shape, 100, np.uint16)).save(tmp_path / "Dark.png")
    taken = read_camera(tmp_path)
    assert (taken.names, taken.binning) == (("stencil_1",), 2)
    np.testing.assert_array_equal(taken.values[0, ::15, ::15], LIGHT)


@pytest.mark.parametrize(
    ("name", "pixels", "message"),
    [
        ("b.png", LIGHT[:, 1:], "b.png has 29 by 20 pixels, but a.png has 30 by 20"),
        ("b.png", 0 * LIGHT, "b.png is the same all over"),
        ("b.png", LIGHT[:4], "b.png has 30 by 4 pixels"),
        ("a.tif", LIGHT, "same object"),
        ("b.png", None, "b.png cannot be read"),
    ],
)
def test_unusable_picture_is_named(tmp_path, name, pixels, message):
    Image.fromarray(LIGHT.astype(np.uint8)).save(tmp_path / "a.png")
    if pixels is None:
        (tmp_path / name).write_bytes(b"\x89PNG and no more")
    else:
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / name)
    with pytest.raises(InputError, match=message):
        read_camera(tmp_path)


def test_folder_without_pictures_is_refused(tmp_path):
    with pytest.raises(InputError, match="0 pictures"):
        read_camera(tmp_path)
    with pytest.raises(InputError, match="cannot be read"):
        read_camera(tmp_path / "absent")
