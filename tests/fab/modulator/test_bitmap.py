import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

from d2fab.design.grid import Grid
from d2fab.errors import InputError
from d2fab.fab.modulator.bitmap import read_bitmap, write_bitmap

STEP = 2 * np.pi / 256
PHASE = np.array([[0, 1, 64], [128, 200, 255]]) * STEP
GRID = Grid(2, 3, 8e-6)


@pytest.fixture(scope="module", params=[".png", ".bmp"])
def path(request, tmp_path_factory):
    return tmp_path_factory.mktemp("slm") / f"layer_1{request.param}"


@given(phase=arrays(np.float64, array_shapes(min_dims=2, max_dims=2, max_side=9), elements=st.floats(-1e4, 1e4)))
def test_any_phase_reads_back_wrapped_and_within_half_a_grey(path, phase):
    write_bitmap(path, phase)
    read = read_bitmap(path, Grid(*phase.shape, 8e-6))
    assert ((read >= 0) & (read < 2 * np.pi)).all()
    assert np.abs(np.angle(np.exp(1j * (read - phase)))).max() <= STEP / 2 + 1e-9


def test_a_full_wave_is_256_greys(path):
    write_bitmap(path, np.array([[0.4, 0.6, 255.4, 255.6, 256, -1, -0.4, -64, 640]]) * STEP)
    with Image.open(path) as image:
        assert np.asarray(image).tolist() == [[0, 1, 255, 0, 0, 255, 0, 192, 128]]


def test_bmp_bytes_put_row_0_on_top_with_a_plain_grey_palette(tmp_path):
    write_bitmap(tmp_path / "a.BMP", PHASE)
    data = (tmp_path / "a.BMP").read_bytes()
    magic, offset, header_size, *layout = struct.unpack_from("<2s8xIIiiHHI", data)
    assert magic == b"BM"
    assert layout == [3, 2, 1, 8, 0]  # width, height (positive: bottom row first), planes, bits, no compression
    assert data[14 + header_size : offset] == b"".join(bytes([grey, grey, grey, 0]) for grey in range(256))
    assert list(data[offset:]) == [128, 200, 255, 0, 0, 1, 64, 0]


def test_png_bytes_are_8_bit_grey_and_start_with_row_0(tmp_path):
    write_bitmap(tmp_path / "a.png", PHASE[::-1])
    data = (tmp_path / "a.png").read_bytes()
    assert struct.unpack_from(">4sIIBB", data, 12) == (b"IHDR", 3, 2, 8, 0)
    rows = zlib.decompressobj().decompress(data[data.index(b"IDAT") + 4 :])
    assert rows[1] == 128  # every row filter leaves the first pixel of the first row as it is


def test_the_same_phase_gives_the_same_bytes(path):
    write_bitmap(path, PHASE)
    first = path.read_bytes()
    write_bitmap(path, np.asfortranarray(PHASE - 2 * np.pi))
    assert path.read_bytes() == first


def test_another_suffix_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"a\.jpg.*\.png or \.bmp"):
        write_bitmap(tmp_path / "a.jpg", PHASE)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_phase_that_is_not_finite_is_refused(path, value):
    with pytest.raises(InputError, match=r"layer_1.*not finite"):
        write_bitmap(path, np.array([[value]]))


DAMAGE = {
    "missing": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "cut in the header": lambda path: path.write_bytes(path.read_bytes()[:20]),
    "cut near the end": lambda path: path.write_bytes(path.read_bytes()[:-6]),
    "text": lambda path: path.write_text("not a picture\n" * 20),
    "transposed": lambda path: write_bitmap(path, PHASE.T),
    "colour": lambda path: Image.new("RGB", (3, 2)).save(path),
    "jpeg": lambda path: Image.new("L", (3, 2)).save(path, "JPEG"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_an_unusable_file_is_refused_with_its_name_and_the_fix(path, damage):
    write_bitmap(path, PHASE)
    DAMAGE[damage](path)
    with pytest.raises(InputError, match=rf"layer_1\{path.suffix}.*d2fab export"):
        read_bitmap(path, GRID)
