"""Layers in the files of other tools, and quantities that are not what their flag says."""

import argparse
import math
import os
import sys
import zipfile
from functools import cache

import imagecodecs
import numpy as np
import pytest
import scipy.io
import tifffile
import torch
from helpers import run
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import d2fab
from d2fab import InputError
from d2fab.compiler.foreign import read_layers
from d2fab.compiler.foreign.formats import named
from d2fab.compiler.plan import make_plan

# The cases' plates have 8 levels of 0.6 to 2 mm, a step of which delays by an eighth of a wave. Here they are oblong,
# and have more than nine layers, so that a wrong axis or a wrong order shows.
LEVELS = np.random.default_rng(0).integers(8, size=(11, 20, 23))
PHASE = LEVELS * math.tau / 8
METRES = 0.6e-3 + LEVELS * 0.2e-3
GREYS = (LEVELS * 32).astype(np.uint8)

needs_safe_torch = pytest.mark.skipif(torch.__version__ < "2.10", reason="this torch cannot open a file safely")


@pytest.fixture(scope="module")
def geometry_of(cases):
    @cache
    def geometry(count, pixels):
        return make_plan(cases / "plates.toml", {"layers.count": count, "layers.pixels": pixels}).geometry

    return geometry


@pytest.fixture(scope="module")
def read(geometry_of):
    """The levels of files for a design of the shape of LEVELS. A warning fails the test."""
    geometry = geometry_of(11, (20, 23))
    return lambda *paths, kind="phase", warn=pytest.fail: read_layers(paths, kind, geometry, warn)[0]


@pytest.fixture(scope="module")
def read_two(geometry_of):
    """The levels of two layers of phases, which are slow to fit, where their order is not in question."""
    return lambda *paths: read_layers(paths, "phase", geometry_of(2, (20, 23)), pytest.fail)[0]


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("layers")


def assert_phases_are(levels, expected):
    """Levels that span a wave are the same optic when all of a layer's are shifted round the circle."""
    assert not np.ptp((levels.astype(int) - expected) % 8, axis=(1, 2)).any()


def npy(folder, values):
    np.save(folder / "a.npy", values)
    return folder / "a.npy"


def cells(layers):
    """What SciPy saves as a MATLAB cell array."""
    array = np.empty(len(layers), object)
    array[:] = list(layers)
    return array


def save_mat_73(path, variables):
    """MATLAB's layout: its header before an HDF5 file, axes in reverse, and cells as references into "#refs#"."""
    h5py = pytest.importorskip("h5py")
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            if isinstance(value, list):
                stored = [file.create_dataset(f"#refs#/{99 - n}", data=each.T) for n, each in enumerate(value)]
                file.create_dataset(name, data=[[each.ref] for each in stored], dtype=h5py.ref_dtype)
            else:
                file[name] = np.transpose(value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def by_name(template, layers):
    """In the order of the alphabet, which puts 10 before 2."""
    return dict(sorted((template.format(number), layer) for number, layer in enumerate(layers)))


def save_checkpoint(path, layers):
    parameters = [torch.nn.Parameter(torch.tensor(layer, dtype=torch.float32)[None, None]) for layer in layers]
    moments = {number: {"exp_avg": torch.ones_like(each)} for number, each in enumerate(parameters)}
    optimiser = {"state": moments, "param_groups": []}
    model = by_name("net.{}.weight", parameters) | {"scale": torch.ones(1)}
    notes = {"best": np.float64(0.9), "scores": np.ones(3), "options": argparse.Namespace(rate=0.1)}
    torch.save({"model": model, "optimiser": optimiser, "losses": [0.5, np.float32(1)] * 20_000, **notes}, path)


def layers_last(layers):
    return np.moveaxis(layers, 0, 2)


WHOLE_STACKS = {
    "last.npy": lambda path, layers: np.save(path, layers_last(layers)),
    "batch.npy": lambda path, layers: np.save(path, layers[:, None]),
    "one.npz": lambda path, layers: np.savez(path, mask=layers, wavelength=0.8e-3, settings={"seed": 1}),
    "each.npz": lambda path, layers: np.savez(path, **by_name("layer{}", layers)),
    "unnamed.npz": lambda path, layers: np.savez_compressed(path, *layers),
    "last.MAT": lambda path, layers: scipy.io.savemat(path, {"masks": layers_last(layers), "note": "trained"}),
    "each.mat": lambda path, layers: scipy.io.savemat(path, by_name("mask{}", layers), do_compression=True),
    "cells.mat": lambda path, layers: scipy.io.savemat(path, {"net": {"masks": cells(layers), "pitch": 0.6}}),
    "structs.mat": lambda path, layers: scipy.io.savemat(path, {"net": cells([{"mask": each} for each in layers])}),
    "last_73.mat": lambda path, layers: save_mat_73(path, {"net/masks": layers_last(layers), "pitch": np.ones((1, 1))}),
    "cells_73.mat": lambda path, layers: save_mat_73(path, {"masks": list(layers)}),
    "tensor.pt": lambda path, layers: torch.save(torch.tensor(layers), path),
    "list.pt": lambda path, layers: torch.save(list(torch.tensor(layers)), path),
    "checkpoint.pth": save_checkpoint,
}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[needs_safe_torch] * (".pt" in name)) for name in WHOLE_STACKS]
)
def test_a_file_of_all_layers_gives_their_levels(read, scratch, name):
    WHOLE_STACKS[name](scratch / name, METRES)
    np.testing.assert_array_equal(read(scratch / name, kind="thickness"), LEVELS)


ONE_LAYER = {
    ".npy": np.save,
    ".mat": lambda path, layer: scipy.io.savemat(path, {"mask": layer}),
    ".csv": lambda path, layer: np.savetxt(path, layer, delimiter=","),
    ".txt": np.savetxt,
    ".tif": lambda path, layer: Image.fromarray(layer.astype(np.float32)).save(path),
}


def saved_singly(folder, suffix, save, layers):
    """Named against their order, which only the order of the flags gives."""
    paths = [folder / f"{99 - number}{suffix}" for number in range(len(layers))]
    for path, layer in zip(paths, layers, strict=True):
        save(path, layer)
    return paths


@pytest.mark.parametrize(("kind", "values"), [("levels", LEVELS), ("thickness", METRES)])
@pytest.mark.parametrize("suffix", ONE_LAYER)
def test_a_file_for_each_layer_is_taken_in_the_order_given(read, scratch, suffix, kind, values):
    paths = saved_singly(scratch, suffix, ONE_LAYER[suffix], values)
    np.testing.assert_array_equal(read(*paths, kind=kind), LEVELS)


def tables_under(folder, header, layers):
    def save(path, layer):
        np.savetxt(path, layer, delimiter=",", header=header, comments="", encoding="utf-8")

    return saved_singly(folder, ".csv", save, layers)


@pytest.mark.parametrize(
    ("header", "wave"),
    [
        ("# phase (deg)", 360),
        ("# layer 1, degrees, 0 to 360", 360),
        ("phase_deg", 360),
        ("Phase [°] at 532 nm", 360),
        ("Unit,waves", 1),
        ("# phase / 2π", 1),
        ("# phase in units of 2 pi", 1),
        ("# phase in units of pi", 2),
        ("Phase (π rad)", 2),
        ("# phase (rad), -pi to pi, mod 2pi", math.tau),
        ("# phase in [0, 2*pi)", math.tau),
        ("# phase in [-pi, pi]", math.tau),
        ("Pitch (mm),0.6\nTilt (deg),10\n# wavelength in mm\n# for a plane wave at 0.8 mm", math.tau),
    ],
)
def test_a_tables_unit_of_phase_is_honoured(read_two, scratch, header, wave):
    assert_phases_are(read_two(*tables_under(scratch, header, LEVELS[:2] * wave / 8)), LEVELS[:2])


@pytest.mark.parametrize(
    ("header", "unit"), [("Unit,µm", 1e-6), ("# thickness in mm, pitch 600 um", 1e-3), ("Height (m)", 1)]
)
def test_a_tables_unit_of_thickness_is_honoured(read, scratch, header, unit):
    np.testing.assert_array_equal(read(*tables_under(scratch, header, METRES / unit), kind="thickness"), LEVELS)


@pytest.mark.parametrize(
    ("header", "kind", "words"),
    [
        ("Unit,um", "phase", "use --thickness"),
        ("# phase (rad)", "thickness", "use --phase"),
        ("# phase (deg)", "levels", "use --phase"),
        ("Unit,inch", "thickness", "not known"),
        ("# in units of 10 nm", "thickness", "not known"),
        ("# phase (0.1 deg)", "phase", "not known"),
        ("# phase in units of pi/4", "phase", "not known"),
        ("# phase (deg)\nUnit,waves", "phase", "several units"),
    ],
)
def test_a_tables_unit_that_cannot_be_honoured_is_refused(read, scratch, header, kind, words):
    with pytest.raises(InputError, match=words):
        read(*tables_under(scratch, header, PHASE), kind=kind)


def save_turned(path, greys):
    exif = Image.Exif()
    exif[0x0112] = 3  # a viewer turns the picture by half a turn
    Image.fromarray(greys[::-1, ::-1]).save(path, exif=exif)


def save_with_reversed_palette(path, greys):
    picture = Image.fromarray(255 - greys)
    picture.putpalette(np.repeat(np.arange(255, -1, -1), 3).tolist())
    picture.save(path)


PICTURES = {
    "_grey.bmp": lambda path, greys: Image.fromarray(greys).save(path),
    "_rgba.png": lambda path, greys: Image.fromarray(greys).convert("RGBA").save(path),
    "_16_bit.png": lambda path, greys: Image.fromarray(greys.astype(np.uint16) * 257).save(path),
    "_lzw.tif": lambda path, greys: Image.fromarray(greys).save(path, compression="tiff_lzw"),
    "_turned.png": save_turned,
    "_palette.png": save_with_reversed_palette,
}


@pytest.mark.parametrize("suffix", PICTURES)
def test_the_scale_of_greys_is_one_wave(read_two, scratch, suffix):
    assert_phases_are(read_two(*saved_singly(scratch, suffix, PICTURES[suffix], GREYS[:2])), LEVELS[:2])


def test_the_pages_of_a_tiff_are_layers_and_its_greys_can_be_levels(read, scratch):
    first, *others = (Image.fromarray(layer.astype(np.uint8)) for layer in LEVELS)
    first.save(scratch / "pages.tiff", save_all=True, append_images=others)
    np.testing.assert_array_equal(read(scratch / "pages.tiff", kind="levels"), LEVELS)


@pytest.mark.parametrize(
    ("pixels", "kind", "words"),
    [
        (np.stack([GREYS[0], GREYS[1], GREYS[2]], axis=2), "phase", "colours"),
        (GREYS[0].astype(np.uint16) * 4, "phase", "greys from 0 to 896"),
        (LEVELS[0].astype(np.uint8), "phase", "greys from 0 to 7.*--levels"),
        (GREYS[0] > 100, "phase", "0 and 128"),
        ((GREYS[0] > 100).astype(np.uint8) * 255, "phase", "0 and 128"),
        (GREYS[0], "thickness", "not metres"),
        (GREYS[0], "levels", "use --phase"),
    ],
)
def test_a_picture_whose_meaning_is_in_doubt_is_refused(read, scratch, pixels, kind, words):
    Image.fromarray(pixels).save(scratch / "doubt.png")
    with pytest.raises(InputError, match=rf"doubt\.png.*{words}"):
        read(*[scratch / "doubt.png"] * 11, kind=kind)


@pytest.mark.parametrize(
    "names",
    ["phase.mat", "phase.npz", pytest.param("state.pt", marks=needs_safe_torch)]
    + [f"1.{suffix} 2.{suffix}" for suffix in ("npy", "csv", "png")],
)
def test_the_cases_give_the_levels(cases, geometry_of, names):
    paths = [cases / "layers" / name for name in names.split()]
    levels, _ = read_layers(paths, "phase", geometry_of(2, 20), pytest.fail)
    np.testing.assert_array_equal(levels, np.load(cases / "layers/levels.npy"))


def test_the_command_takes_a_flag_for_each_layer(cases, tmp_path):
    flags = ["--phase", cases / "layers/1.png", "--phase", cases / "layers/2.csv"]
    assert run("import", cases / "plates.toml", "--no-check", *flags, "--out", tmp_path).exit_code == 0
    build = d2fab.load(tmp_path)
    np.testing.assert_array_equal(build.levels, np.load(cases / "layers/levels.npy"))
    assert build.report["imported"]["file"] == "1.png, 2.csv"


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ("metres.npy", "--thickness"),
        ("greys.npy", "2π / 256"),
        ("levels.npy", "--levels"),
        ("other.npy phase.npy", "holds 2 layers"),
        ("1.npy", "holds 1 layer(s), but layers.count is 2"),
        ("1.npy 2.npy 1.csv", "names 3 files"),
        (".", "is a folder"),
        ("../plates.toml", "give one of .npy"),
    ],
)
def test_the_command_refuses_what_is_not_the_layers(cases, tmp_path, names, words):
    paths = [cases / "layers" / name for name in names.split()]
    result = run(
        "import", cases / "plates.toml", "--no-check", *(f"--phase={path}" for path in paths), "--out", tmp_path / "out"
    )
    assert result.exit_code == 2
    assert str(paths[0]) in result.stderr
    assert words in result.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "line",
    ["retrain a --measured 1=a.csv --scan-unit um --measured 2=b.csv --scan-unit nm", "check a --coupon a --coupon b"],
)
def test_an_option_that_takes_one_value_is_not_repeated_in_silence(line):
    result = run(*line.split())
    assert result.exit_code == 2
    assert "is given 2 times" in result.stderr


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (METRES - METRES.mean(), "--thickness"),
        (METRES * 1e3, "thicknesses in mm"),
        (METRES * 1e6, "thicknesses in µm"),
        (GREYS.astype(np.float32), "whole numbers"),
        (LEVELS > 3, "whole numbers"),
        (LEVELS / 8, "waves by 2π"),
        (GREYS.astype(np.float32) / 255, "waves by 2π"),
        (LEVELS * 22.5 - 180, "degrees by π / 180"),
    ],
)
def test_another_unit_is_refused_as_a_phase(read, scratch, values, words):
    with pytest.raises(InputError, match=rf"a\.npy.*{words}"):
        read(npy(scratch, values))


@pytest.mark.parametrize(("low", "high", "unit"), [(0, 1, "waves"), (-180, 180, "degrees"), (0, 255, "greys")])
def test_radians_that_fill_the_range_of_another_unit_pass_with_a_warning(read, scratch, low, high, unit):
    warnings = []
    read(npy(scratch, np.random.default_rng(0).uniform(low, high, LEVELS.shape)), warn=warnings.append)
    assert [f"in {unit} would" in warning for warning in warnings] == [True]


@given(start=st.floats(-1e3, 1e3), decades=st.floats(-1.5, 3))
def test_radians_of_any_range_pass(geometry_of, scratch, start, decades):
    phase = start + np.random.default_rng(0).uniform(0, 10**decades, (1, 20, 20))
    levels, account = read_layers([npy(scratch, phase)], "phase", geometry_of(1, 20), lambda _: None)
    delay = math.tau * 0.5 * (0.6e-3 + levels * 0.2e-3) / 0.8e-3
    error = np.angle(np.exp(1j * (delay - phase - account.phase_offsets[0])))
    assert np.abs(error).max() <= math.tau / 16 + 1e-9


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ((LEVELS > 3) * np.float32(math.pi), (LEVELS > 3) * 4),
        (np.zeros_like(LEVELS), 0),
        (np.arange(11)[:, None, None] + 0 * LEVELS, 0),
    ],
)
def test_binary_masks_and_flat_layers_are_phases(read, scratch, values, expected):
    assert_phases_are(read(npy(scratch, values)), expected)


def test_rival_arrays_are_refused_until_one_set_is_named(read, scratch):
    path = scratch / "rivals.npz"
    np.savez(path, **by_name("net.{}.amplitude", PHASE[::-1]), **by_name("net.{}.phase", PHASE), best=PHASE[:, ::-1])
    with pytest.raises(InputError, match=r'npz:best", ".*npz:net\.\*\.amplitude", ".*npz:net\.\*\.phase"'):
        read(path)
    assert_phases_are(read(scratch / "rivals.npz:net.*.phase"), LEVELS)
    assert_phases_are(read(scratch / "rivals.npz:best"), LEVELS[:, ::-1])
    with pytest.raises(InputError, match="no array named 'worst'"):
        read(scratch / "rivals.npz:worst")


@pytest.mark.parametrize("names", [["near", "far"], ["plate1_try2", "plate2_try1"]])
def test_names_that_give_no_order_are_refused(geometry_of, scratch, names):
    np.savez(scratch / "unordered.npz", **dict(zip(names, PHASE, strict=False)))
    geometry = geometry_of(2, (20, 23))
    with pytest.raises(InputError, match="Repeat --phase"):
        read_layers([scratch / "unordered.npz"], "phase", geometry, pytest.fail)
    paths = [scratch / f"unordered.npz:{name}" for name in names]
    assert_phases_are(read_layers(paths, "phase", geometry, pytest.fail)[0], LEVELS[:2])


def test_a_cube_from_matlab_is_ambiguous_but_one_from_numpy_is_not(geometry_of, scratch):
    cube = np.random.default_rng(0).integers(8, size=(20, 20, 20))
    geometry = geometry_of(20, 20)
    np.testing.assert_array_equal(read_layers([npy(scratch, cube)], "levels", geometry, pytest.fail)[0], cube)
    scipy.io.savemat(scratch / "cube.mat", {"cube": cube})
    with pytest.raises(InputError, match="cell array"):
        read_layers([scratch / "cube.mat"], "levels", geometry, pytest.fail)


class MakesFolder:
    """Unpickling this makes a folder."""

    def __init__(self, folder):
        self.folder = folder

    def __reduce__(self):
        return os.mkdir, (str(self.folder),)


@pytest.mark.parametrize("name", ["code.npy", "code.npz", "code.pt"])
def test_no_code_in_a_file_runs(read, tmp_path, name):
    code = np.array([MakesFolder(tmp_path / "ran")])
    save = {"code.npy": np.save, "code.npz": np.savez, "code.pt": lambda path, item: torch.save(item[0], path)}[name]
    save(tmp_path / name, code)
    with pytest.raises(InputError, match=name) as refusal:
        read(tmp_path / name)
    assert not (tmp_path / "ran").exists()
    assert "weights_only" not in str(refusal.value)


@pytest.mark.parametrize("version", ["2.5.1", "2.9.1+cpu"])
def test_a_torch_that_could_run_code_is_not_given_the_file(read, cases, monkeypatch, version):
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)(version))
    monkeypatch.setattr(torch, "load", lambda *_, **__: pytest.fail("the file was opened"))
    with pytest.raises(InputError, match=r"install torch 2\.10"):
        read(cases / "layers/state.pt")


def test_without_h5py_matlabs_newest_format_is_refused_with_the_fix(read, scratch, monkeypatch):
    (scratch / "new.mat").write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(InputError, match="-v7"):
        read(scratch / "new.mat")


@pytest.mark.parametrize("name", ["phase.mat", "phase.npz", "state.pt", "1.png"])
def test_a_file_that_is_cut_short_is_refused(cases, geometry_of, scratch, name):
    whole = (cases / "layers" / name).read_bytes()
    geometry = geometry_of(1 if name == "1.png" else 2, 20)
    for length in (0, 20, len(whole) // 2):
        (scratch / name).write_bytes(whole[:length])
        with pytest.raises(InputError, match=name):
            read_layers([scratch / name], "phase", geometry, pytest.fail)


def test_the_limit_is_on_the_unpacked_size(read, scratch, monkeypatch):
    monkeypatch.setattr(named, "MOST_BYTES", 3000)
    with zipfile.ZipFile(scratch / "big.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.npy", bytes(10_000))
    scipy.io.savemat(scratch / "big.mat", {"a": 0 * PHASE}, do_compression=True)
    Image.fromarray(GREYS[0]).save(scratch / "big.png")
    for path in scratch.glob("big.*"):
        assert path.stat().st_size < 3000
        with pytest.raises(InputError, match="holds more than"):
            read(path)


@needs_safe_torch
def test_a_list_that_holds_itself_is_refused(read, scratch):
    endless = []
    endless.append(endless)
    torch.save(endless, scratch / "endless.pt")
    with pytest.raises(InputError, match="10,000 entries"):
        read(scratch / "endless.pt")


@pytest.mark.parametrize(
    ("number_type", "options"),
    [("f8", {}), ("f4", {"byteorder": ">", "compression": "lzw"})],
    ids=["double", "swapped"],
)
def test_deep_tiffs_that_pillow_misreads_give_the_levels(read, tmp_path, number_type, options):
    tifffile.imwrite(tmp_path / "plates.tif", METRES.astype(number_type), **options)
    np.testing.assert_array_equal(read(tmp_path / "plates.tif", kind="thickness"), LEVELS)


@pytest.mark.parametrize("name", ["levels.tif", "levels.png"])
def test_levels_in_16_bit_colour_are_refused_and_not_cut_to_zero(read, tmp_path, name):
    colours = np.repeat(LEVELS[0, ..., None], 3, axis=2).astype(np.uint16)
    write = tifffile.imwrite if name.endswith(".tif") else imagecodecs.imwrite
    write(tmp_path / name, colours)
    with pytest.raises(InputError, match=f"{name} has colours"):
        read(tmp_path / name, kind="levels")
