import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import ExifTags, Image

from d2fab.data.pictures import read_picture
from d2fab.errors import InputError

SHAPES = array_shapes(min_dims=2, max_dims=2, max_side=20)


@pytest.fixture(scope="module")
def read_back(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")

    def save_and_read(picture, shape, suffix=".png", **options):
        picture.save(folder / f"picture{suffix}", **options)
        return read_picture(folder / f"picture{suffix}", shape)

    return save_and_read


@given(grey=arrays(np.uint8, SHAPES))
def test_a_grey_picture_of_the_right_shape_is_unchanged(read_back, grey):
    np.testing.assert_array_equal(read_back(Image.fromarray(grey), grey.shape), grey, strict=True)


@given(own=SHAPES, shape=SHAPES)
def test_a_picture_is_centred_and_keeps_its_aspect_ratio(read_back, own, shape):
    fitted = read_back(Image.new("L", own[::-1], 255), shape)
    lit = np.argwhere(fitted)
    start, stop = lit.min(axis=0), lit.max(axis=0) + 1
    assert fitted.shape == shape
    assert stop - start == pytest.approx(np.maximum(1, np.multiply(own, np.divide(shape, own).min())), abs=0.501)
    assert np.abs(start + stop - shape).max() <= 1


def test_shrinking_averages_fine_detail(read_back):
    stripes = np.tile(np.array([0, 0, 0, 200], np.uint8), (64, 16))
    assert read_back(Image.fromarray(stripes), (8, 8))[:, 1:-1] == pytest.approx(50, abs=1)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_exif_rotation_is_applied(read_back, suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # shown a quarter turn clockwise
    stored = Image.fromarray(np.array([[1, 2, 3], [4, 5, 6]], np.uint8))
    assert read_back(stored, (3, 2), suffix, exif=exif).tolist() == [[4, 1], [5, 2], [6, 3]]


@pytest.mark.parametrize("mode", ["RGB", "P", "CMYK"])
def test_colour_becomes_luma(read_back, mode):
    primaries = Image.fromarray(255 * np.eye(3, dtype=np.uint8)[None])
    assert read_back(primaries.convert(mode), (1, 3), ".tif").tolist() == [[76, 150, 29]]


@pytest.mark.parametrize("channels", [2, 4])
def test_transparency_is_dark(read_back, channels):
    white = np.full((1, 3, channels), 255, np.uint8)
    white[..., -1] = 0, 128, 255
    assert read_back(Image.fromarray(white), (1, 3)).tolist() == [[0, 128, 255]]


def test_a_transparent_palette_entry_is_dark(read_back):
    picture = Image.fromarray(np.array([[0, 1]], np.uint8))
    picture.putpalette([255, 255, 255, 90, 90, 90])
    assert read_back(picture, (1, 2), transparency=0).tolist() == [[0, 90]]


@pytest.mark.parametrize("suffix", [".png", ".tif", ".pgm"])
def test_sixteen_bits_are_scaled_not_clipped(read_back, suffix):
    deep = Image.fromarray(np.array([[0, 257, 25700, 65535]], np.uint16))
    assert read_back(deep, (1, 4), suffix).tolist() == [[0, 1, 100, 255]]


def test_floating_point_runs_from_zero_to_one(read_back):
    assert read_back(Image.fromarray(np.array([[0, 0.2, 1]], np.float32)), (1, 3), ".tif").tolist() == [[0, 51, 255]]


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.png does not exist"):
        read_picture(tmp_path / "absent.png", (2, 2))


@pytest.mark.parametrize("bytes_kept", [0, 4, 200])
def test_a_file_that_is_no_whole_picture_is_named(tmp_path, bytes_kept):
    path = tmp_path / "cut.png"
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (32, 32), dtype=np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[:bytes_kept])
    with pytest.raises(InputError, match=r"cut\.png cannot be read as a picture"):
        read_picture(path, (2, 2))
