import io
import json
import pickle
import re

import numpy as np
import pytest
import tifffile
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import ndimage

from d2fab import InputError
from d2fab.design.grid import Grid
from d2fab.metrology.scan import measure_plate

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
    density=st.floats(3, 4.5),
    skew=st.floats(-14, 14),
    quarter=st.integers(0, 3),
    offset=pairs(3),
    tilt=pairs(0.03),
    holes=st.floats(0, 0.2),
    seed=st.integers(0, 999),
)
@example(density=2.0, skew=5.0, quarter=0, offset=(1.2, -0.7), tilt=(0.01, 0.02), holes=0.05, seed=0)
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


def test_holes_are_filled_from_the_design_and_the_error_around_them(measure):
    rows, cols = np.indices(GRID.shape)
    bump = 60e-6 * np.exp(-((rows - 17.5) ** 2 + (cols - 21.5) ** 2) / 100)
    part = DESIGN[1] + bump - bump.mean()
    hole = (np.abs(rows - 17.5) < 2) & (np.abs(cols - 21.5) < 2)
    plate = measure(scan_of(np.where(hole, np.nan, part)))
    assert (plate.filled == hole).all()
    assert np.abs(plate.thickness - part)[hole].max() < 15e-6
    assert json.loads(json.dumps(plate.facts))["filled"] == hole.mean()


def test_spikes_are_dropped_but_a_defect_is_kept(measure):
    part = PART.copy()
    part[5, 7] += 400e-6
    heights = scan_of(part)
    heights[40::17, 40::19] += 5e-3
    plate = measure(heights)
    assert np.abs(plate.thickness - part).max() < 10e-6
    assert any("spikes" in note for note in plate.notes)


def test_a_shallow_part_stays_shallow(measure):
    part = PART.mean() + 0.9 * (PART - PART.mean())
    plate = measure(scan_of(part) * 1e6)
    assert rms_error(plate, part) < 2e-6
    assert plate.facts["height_scale"] == pytest.approx(0.9, abs=0.005)


@pytest.mark.parametrize("unit", [1.0, 1e-3, 1e-6])
def test_a_bare_table_on_the_designs_own_grid(tmp_path, unit):
    np.savetxt(tmp_path / "scan.csv", PART / unit, delimiter=",")
    plate = measure_plate(tmp_path / "scan.csv", DESIGN, 1, GRID)
    assert plate.facts["unit"] == unit
    assert not plate.filled.any()
    # Levelling takes the chance tilt of the part's errors with it.
    assert np.abs(plate.thickness - PART).max() < 3e-6


def test_a_table_on_the_designs_grid_keeps_its_defects(measure):
    part = PART.copy()
    part[5, 7] += 400e-6
    part[20:23, 20:23] -= 300e-6
    plate = measure(part)
    assert np.ptp(plate.thickness - part) < 6e-6


def test_the_limits_of_a_clipped_plate_are_not_taken_for_missing_points(measure):
    design = BASE + STEP * np.clip(np.random.default_rng(2).normal(8, 8, DESIGN.shape), 0, 15)
    plate = measure(design[1], design)
    assert not plate.filled.any()
    assert np.abs(plate.thickness - design[1]).max() < 1e-9


@pytest.mark.parametrize(
    ("unit", "mark", "count"), [(1e-6, 0, 400), (1e-3, -9999, 1), (1e-6, 3.4e38, 9), (1e-9, -99999.9999, 9)]
)
def test_numbers_that_mark_missing_points(measure, unit, mark, count):
    heights = (PART - PART.mean()) / unit
    missing = np.random.default_rng(0).permutation(PART.size).reshape(GRID.shape) < count
    plate = measure(np.where(missing, mark, heights))
    assert (plate.filled == missing).all()
    assert rms_error(plate) < 2e-6


def lines_of(table, delimiter=",", missing=""):
    return "".join(delimiter.join(missing if np.isnan(v) else f"{v:.4f}" for v in row) + "\n" for row in table)


def points_of(heights, lateral_pitch):
    rows, cols = np.indices(heights.shape)
    return np.stack([cols * lateral_pitch, -rows * lateral_pitch, heights], axis=-1).reshape(-1, 3)


HOLES = np.zeros(GRID.shape, dtype=bool)
HOLES[[3, 10, 12], [4, 0, -1]] = True
MICRONS = np.where(HOLES, np.nan, PART * 1e6)
MATRIX = lines_of(MICRONS)
WITH_AXES = lines_of(np.block([[np.nan, 0.4 * np.arange(44)], [0.4 * np.arange(36)[:, None], MICRONS]]))
POINTS = lines_of(points_of(MICRONS, 0.4), missing="NaN")
HEADER = "Sample,plate 2\nDate,2024-03-01\nXY Calibration,0.4,mm\nHorizontal,44\nVertical,36\nUnit,µm\n\nHeight\n"


def continental(text):
    return text.replace(",", ";").replace(".", ",")


BARE = {
    "blanks.csv": MATRIX,
    "sentinel.csv": lines_of(MICRONS, missing="-99999.9999"),
    "spreadsheet_errors.csv": lines_of(MICRONS, missing="#N/A"),
    "bom_crlf.csv": "\ufeff" + MATRIX.replace("\n", "\r\n"),
    "decimal_commas.csv": continental(MATRIX),
    "trailing_commas.csv": MATRIX.replace("\n", ",\n"),
    "footer.csv": MATRIX + "\nEnd of data\n",
    "german_errors.csv": continental(lines_of(MICRONS, missing="#NV")),
    "narrow_columns.tsv": lines_of(MICRONS, "\t", "#####"),
    "size_line.txt": "36 44\n" + lines_of(MICRONS, " ", "nan"),
    "inches.csv": 'Wafer,"4" Si\n' + MATRIX,
    "tabs.tsv": lines_of(MICRONS, "\t"),
    "spaces.TXT": lines_of(MICRONS, "  ", "nan"),
    "axes.csv": WITH_AXES,
    "labelled_axes.csv": "y/x" + WITH_AXES,
    "points_with_remarks.xyz": POINTS.replace(",", " ").replace("\n", " seen twice\n"),
    "points.xyz": POINTS.replace(",", " "),
    "point_without_position.csv": POINTS + ",0.4,700\n",
}
WITH_UNITS = {
    "header.csv": HEADER + MATRIX,
    "quoted.csv": re.sub(r"[^,\n]+", r'"\g<0>"', HEADER + MATRIX),
    "continental.csv": "\ufeff" + continental(HEADER + MATRIX).replace("\n", "\r\n"),
    "remarks.asc": "# Pixel size: 400 um\n# Height: 14.4 mm\n# Value units: um\n" + lines_of(MICRONS, "\t"),
    "two_units.csv": "Unit,mm\nPitch (mm),0.4\nZ unit,um\n" + MATRIX,
    "remarks.xyz": "X (mm),Y (mm),Z (µm),Remark\n" + POINTS.replace("\n", ",dust?\n", 9),
    "intensity.csv": "Intensity,X (mm),Y (mm),Z (µm)\n" + re.sub("(?m)^(?=.)", "7,", POINTS),
    "empty_margin.csv": HEADER.replace("\nHeight\n", "") + re.sub("(?m)^(?=.)", ",", MATRIX),
    "size_first.csv": "Width (mm),17.6\nHeight (mm),14.4\nUnit,um\nPitch: 0.4 mm\n" + MATRIX,
    "scan_step.csv": "Max height (mm): 0.9\nZ unit: um\nX pitch: 0.4 mm\nScan step: 0.07 um\n" + MATRIX,
    "tenths.csv": "Z unit: 0.1 um\nPitch: 0.4 mm\n" + lines_of(10 * MICRONS),
    "points.csv": "X (mm),Y (mm),Z (µm)\n" + POINTS,
    "y_first.csv": "y_mm,x_mm,height_um\n" + lines_of(points_of(MICRONS, 0.4)[::-1, [1, 0, 2]]),
}


@pytest.mark.parametrize("name", BARE | WITH_UNITS)
def test_text_as_people_save_it(tmp_path, name):
    (tmp_path / name).write_bytes((BARE | WITH_UNITS)[name].encode())
    plate = measure_plate(tmp_path / name, DESIGN, 1, GRID)
    assert (plate.filled == HOLES).all()
    assert rms_error(plate) < 2e-6
    assert plate.facts["pitch"] == pytest.approx(GRID.pitch, rel=2e-3)
    for flag in ("--scan-unit", "--scan-pitch"):
        assert any(flag in note for note in plate.notes) == (name in BARE)


def test_rows_further_apart_than_columns(tmp_path):
    heights = scan_of(PART, density=4, aspect=1.3)
    (tmp_path / "scan.csv").write_text("X spacing: 100 um\nY spacing: 130 um\n" + lines_of(heights * 1e6))
    assert rms_error(measure_plate(tmp_path / "scan.csv", DESIGN, 1, GRID)) < 2e-6


@pytest.mark.parametrize(
    ("name", "write", "unit"),
    [
        ("scan.npz", lambda path, heights: np.savez(path, z=heights, x=np.arange(9)), None),
        ("float.tiff", lambda path, heights: tifffile.imwrite(path, np.float32(heights * 1e3)), None),
        ("counts.tif", lambda path, heights: tifffile.imwrite(path, np.uint16(heights / 50e-9 + 1e4)), 50e-9),
    ],
)
def test_binary_formats(tmp_path, name, write, unit):
    write(tmp_path / name, scan_of(PART))
    assert rms_error(measure_plate(tmp_path / name, DESIGN, 1, GRID, unit=unit)) < 2e-6


@pytest.mark.parametrize("suffix", ["gwy", "x3p"])
def test_instrument_formats(tmp_path, suffix):
    heights = scan_of(PART, density=4, holes=0.03) * 1e6
    heights = np.ma.masked_invalid((heights[::-1] if suffix == "x3p" else heights).T)  # y rises with X3P's rows
    library = pytest.importorskip("SurfaceTopography")
    surface = library.Topography(heights, tuple(100.0 * n for n in heights.shape), unit="um")
    getattr(surface, f"to_{suffix}")(str(tmp_path / f"scan.{suffix}"))
    plate = measure_plate(tmp_path / f"scan.{suffix}", DESIGN, 1, GRID)
    assert rms_error(plate) < 2e-6
    assert plate.facts["pitch"] == pytest.approx(100e-6)


def test_options_override_the_header(tmp_path):
    (tmp_path / "scan.csv").write_text("Unit,nm\nPitch,1,mm\n" + MATRIX)
    assert rms_error(measure_plate(tmp_path / "scan.csv", DESIGN, 1, GRID, unit=1e-6, pitch=GRID.pitch)) < 2e-6


@pytest.mark.parametrize("axis", [0, 1])
def test_a_mirrored_scan_is_read_when_declared(measure, axis):
    assert rms_error(measure(np.flip(scan_of(PART), axis), mirrored=True)) < 2e-6


@pytest.mark.parametrize(
    ("heights", "options", "advice"),
    [
        (scan_of(PART[::-1]), {}, "plate 2 mirrored.*add --scan-mirrored"),
        (PART[:, ::-1], {}, "add --scan-mirrored"),
        (PART, {"mirrored": True}, "leave out --scan-mirrored"),
        (scan_of(DESIGN[2]), {}, "matches plate 3, not plate 2.*--measured 3="),
        (DESIGN[0, ::-1], {}, "--measured 1=FILE and add --scan-mirrored"),
        (-PART, {}, "high and low swapped.*negate"),
        (np.random.default_rng(3).random((90, 90)), {}, "matches no plate.*Check"),
        (PART * 1e6, {"unit": 1e-3}, "--scan-unit"),
        (PART / 30e-9, {}, "--scan-unit"),
        (PART, {"pitch": 250e-6}, "Give --scan-pitch"),
        (PART, {"pitch": 0.0}, "--scan-pitch.*above zero"),
        (PART, {"layer": 3}, "plates 1 to 3"),
        (PART, {"design": np.ones_like(DESIGN)}, "flat.*Leave this plate out"),
        (PART[:9, :9], {"design": DESIGN[:, :9, :9]}, "under 12 pixels"),
        (np.where(np.arange(44) < 19, PART, np.nan), {}, "Scan the whole plate"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_scan_that_does_not_fit_is_refused(measure, heights, options, advice):
    with pytest.raises(InputError, match=rf"scan\.npy .*{advice}"):
        measure(heights, **options)


def test_a_smooth_plate_of_another_build_does_not_match_by_chance(measure):
    waves = ndimage.gaussian_filter(np.random.default_rng(6).normal(size=(2, *GRID.shape)), (0, 3, 3))
    ours, other = BASE + STEP * (8 + 2 * waves / waves.std())
    assert rms_error(measure(scan_of(ours), ours[None], 0), ours) < 2e-6
    with pytest.raises(InputError, match="matches no plate"):
        measure(other, ours[None], 0)


def npy_bytes(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


NOISE = np.random.default_rng(4).bytes(3000)
BAD_FILES = {
    "empty.csv": (b"", "is empty. Export"),
    "noise.csv": (NOISE, "Save it as CSV"),
    "noise.npy": (NOISE, "numpy.save"),
    "noise.npz": (b"PK\x03\x04" + NOISE, "Export it again"),
    "noise.datx": (NOISE, "no known format. Export it again"),
    "noise.tif": (NOISE, "Export it again"),
    "cut.npy": (npy_bytes(PART)[:999], "numpy.save"),
    "objects.npy": (npy_bytes(PART.astype(object)), "Python objects.*numpy.save"),
    "pickle.npy": (pickle.dumps(PART), "Python objects.*numpy.save"),
    "stack.npy": (npy_bytes(DESIGN), "one height a sample"),
    "complex.npy": (npy_bytes(PART + 0j), "one height a sample"),
    "profile.npy": (npy_bytes(PART[0]), "Save the heights"),
    "flat.npy": (npy_bytes(np.ones((50, 50))), "same height everywhere. Export"),
    "all_missing.npy": (npy_bytes(np.full((50, 50), np.nan)), "only 0 heights.*Export"),
    "utf16.txt": (MATRIX.encode("utf-16"), "UTF-8"),
    "header_only.csv": (b"Sample,plate 2\nUnit,um\n\nHeight\n", "no rows of plain numbers. Save"),
    "cut.csv": (MATRIX[:-99].encode(), "line 36.*Export it again"),
    "word_in_first_row.csv": (f"about {MATRIX}".encode(), "'about .* line 1,.*Put a number"),
    "word_in_last_row.csv": (f"{MATRIX[:-1]} um".encode(), "line 36,.*Put a number"),
    "one_row.csv": (MATRIX.partition("\n")[0].encode(), "whole plate"),
    "profile.csv": (b"0,1.5\n1,2.5\n2,1.5\n", "2 columns. Save"),
    "thousands.csv": (b"987;1,012;950\n1,003;998;1,020\n" * 9, "decimals or thousands. Save"),
    "all_thousands.csv": (b'"1,930","1,012","2,950"\n' * 9, "decimals or thousands. Save"),
    "factor.csv": (f"Z scale factor,0.5\n{MATRIX}".encode(), "whether its heights include.*--scan-unit"),
    "scattered.xyz": (lines_of(np.random.default_rng(5).random((300, 3))).encode(), "resampled to a grid"),
    "twice.xyz": (2 * POINTS.encode(), "several heights.*Export one scan"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_refused_by_name_with_the_fix(tmp_path, name):
    content, advice = BAD_FILES[name]
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{re.escape(name)} .*{advice}"):
        measure_plate(tmp_path / name, DESIGN, 1, GRID)


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv .*Check the path"):
        measure_plate(tmp_path / "absent.csv", DESIGN, 1, GRID)


def test_grating_is_read_from_a_scan_that_is_cropped_to_it(tmp_path):
    grating = np.tile(DESIGN[:1, :1, :11], (1, 36, 4))
    part = grating[0] + ERROR - ERROR.mean()
    np.save(tmp_path / "cropped.npy", np.kron(part, np.ones((3, 3))))
    assert np.std(measure_plate(tmp_path / "cropped.npy", grating, 0, GRID).thickness - part) < 0.2 * ERROR.std()
    np.save(tmp_path / "wide.npy", scan_of(part))
    with pytest.raises(InputError, match="repeats a cell"):
        measure_plate(tmp_path / "wide.npy", grating, 0, GRID)
