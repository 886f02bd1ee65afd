"""The commands of the bench, on light from a finer model than the one that they fit."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import run
from PIL import Image
from scipy import ndimage

import d2fab
from d2fab.bench.camera_pictures import CameraPictures, intensity
from d2fab.compiler.stored import read_build
from d2fab.design.bench import BenchErrors
from d2fab.design.fabricated import as_designed
from d2fab.metrology.camera import read_camera
from d2fab.metrology.readings import read_readings, write_readings
from d2fab.optics.assembly import Assembly

WAVELENGTH = 0.75e-3
SHIFTS = {"plate1.x": 0.45, "plate1.y": -0.2, "plate2.x": -0.5, "plate2.y": 0.35}  # wavelengths
GAINS = np.array([1.2, 0.9, 1.0, 0.85, 1.1, 0.95, 1.05, 0.9, 1.15, 0.9])
ERRORS = BenchErrors.of({key: size * WAVELENGTH for key, size in SHIFTS.items()})
DESIGN = {
    "name": "digits",
    "light": {"wavelength": "0.75 mm"},
    "material": {"n": 1.7227, "kappa": 0.031},
    "layers": {"count": 2, "pixels": 36, "pitch": "0.53 lambda", "spacing": "10 lambda"},
    "input": {"dataset": "digits.npz", "size": "11 lambda"},
    "detectors": {"field": "14 lambda"},
    "train": {"steps": 60, "errors": False, "stencils": 0, "modes": 50},
    "export": {"stl": {"holder": False, "surrounds": "own"}},
    "check": {"draws": 0, "curve_draws": 0},
}


@pytest.fixture(scope="module")
def built(tmp_path_factory, repository):
    folder = tmp_path_factory.mktemp("bench")
    digits = np.load(repository / "d2fab" / "data" / "mnist_5k.npz")
    order = np.random.default_rng(0).permutation(len(digits["x_train"]))
    pictures, labels = digits["x_train"][order], digits["y_train"][order]
    np.savez(
        folder / "digits.npz",
        x_train=pictures[:900],
        y_train=labels[:900],
        x_test=pictures[-200:],
        y_test=labels[-200:],
    )
    for number, (picture, label) in enumerate(zip(pictures[:30], labels, strict=False)):
        (folder / str(label)).mkdir(exist_ok=True)
        Image.fromarray(picture).save(folder / f"{label}/{number}.png")
        Image.fromarray(picture).save(folder / f"{number}.png")
    design = DESIGN | {"input": DESIGN["input"] | {"dataset": str(folder / "digits.npz")}}
    design["layers"] = design["layers"] | {"thickness": ["0.66 lambda", "2 lambda"]}
    build = d2fab.build(design, folder / "build", progress=False)
    return build, [f"{label}/{number}.png" for number, label in enumerate(labels[:30])], build.objects(pictures[:30])


def true_system(build, thickness=None, errors=ERRORS):
    """Finer samples than the fit's, and rough plates."""
    heights = build.thickness if thickness is None else thickness
    heights = heights + 10e-6 * np.random.default_rng(1).standard_normal(heights.shape)
    geometry = read_build(build.path).plan.geometry.with_errors(errors)
    return Assembly(as_designed(geometry, heights), "thick", 3).whole()


def readings_file(built, name, thickness=None, spoil=lambda values: values, errors=ERRORS):
    build, names, objects = built
    system = true_system(build, thickness, errors)
    powers = system.detectors.powers(system.on_detectors(objects)).double().numpy()
    noise = 1 + 0.02 * np.random.default_rng(2).standard_normal(powers.shape)
    path = build.path.parent / f"{name}.csv"
    write_readings(path, names, spoil(1e-3 * (GAINS * powers * noise + 0.1 * powers.mean())))
    return path


def copy_of(build, tmp_path):
    return d2fab.load(shutil.copytree(build.path, tmp_path / "copy"))


@pytest.fixture(scope="module")
def calibrated(built, tmp_path_factory):
    """Shared: copy it before changing it."""
    build = copy_of(built[0], tmp_path_factory.mktemp("calibrated"))
    result = run("calibrate", build.path, "--readings", readings_file(built, "plain"))
    assert result.exit_code == 0, result.output
    return d2fab.load(build.path), result.stdout


def assert_finds_the_shifts(bench):
    for key, size in SHIFTS.items():
        plate, axis = int(key[5]) - 1, key[-1]
        error = abs(bench["plates"][plate][axis] - size * WAVELENGTH)
        assert error < 0.1 * WAVELENGTH
        assert error < 1.5 * bench["uncertainty"]["plates"][plate][axis] < 0.3 * WAVELENGTH


def test_expected_readings_are_those_that_the_stencils_give(built, tmp_path):
    build = copy_of(built[0], tmp_path)
    expected = read_readings(build.path / "bench" / "expected.csv", 10)
    sheet = (build.path / "bench" / "readings.csv").read_text().splitlines()
    assert sheet[1:] == [f"{name}{',' * 10}" for name in expected.names]
    files = build.report["exports"]["stl"]["stencils"]["files"]
    read_as = {Path(each["file"]).stem: each["read_as"] for each in files}
    assert dict(zip(expected.names, expected.values.argmax(1).tolist(), strict=True)) == read_as

    found = build.compare(readings=build.path / "bench" / "expected.csv", progress=False)
    assert found["mismatch"] < 0.02
    assert found["blunders"] == []
    np.testing.assert_allclose(found["expected"], found["measured"], rtol=0.01)
    assert found["accuracy"]["right"] == sum(each["read_as"] == each["class"] for each in files)
    assert "Compared with expected.csv" in (build.path / "report.html").read_text()


def test_perfect_bench_is_found_perfect_however_its_objects_are_spelt(built, tmp_path):
    build = copy_of(built[0], tmp_path)
    table = (build.path / "bench" / "expected.csv").read_text()
    (tmp_path / "own.csv").write_text(table + table.splitlines()[1].replace("stencil_", "Stencil 0"))
    bench = build.calibrate(readings=tmp_path / "own.csv", progress=False)
    assert (bench["objects"], bench["advice"]) == (10, [])
    assert bench["mismatch"] < 0.02
    assert bench["kappa"] == pytest.approx(0.031, rel=0.02)
    assert max(abs(plate[axis]) for plate in bench["plates"] for axis in "xy") < 0.01 * WAVELENGTH


def test_filled_in_sheet_is_no_altered_export_and_outlives_other_commands(built, tmp_path):
    build = copy_of(built[0], tmp_path)
    shutil.copy(build.path / "bench" / "expected.csv", build.path / "bench" / "readings.csv")
    build.export(overrides={"export.stl.stencils.count": 3}, progress=False)
    assert len(read_readings(build.path / "bench" / "expected.csv", 10).names) == 3
    assert not any("have changed" in line for line in build.report["verdict"]["lines"])
    assert (build.path / "bench" / "readings.csv").read_text() == (built[0].path / "bench" / "expected.csv").read_text()


def test_calibration_finds_the_shifts_and_the_gains(calibrated):
    bench = json.loads((calibrated[0].path / "report.json").read_text())["bench"]
    assert_finds_the_shifts(bench)
    assert np.abs(bench["detector_gain"] - GAINS / GAINS.mean()).max() < 0.08
    assert bench["blunders"] == []


def test_advice_undoes_the_errors_and_later_commands_use_the_bench(built, calibrated):
    build, printed = calibrated
    bench = build.report["bench"]
    assert "towards +x" in next(line for line in printed.splitlines() if "Move plate 2" in line and "x." in line)
    assert bench["advice"][-1]["accuracy"] > bench["accuracy"] + 0.03
    assert build.evaluate() == bench["accuracy"]
    assert build.evaluate(as_designed=True) == build.report["headline"]["accuracy"]
    assert "on the calibrated bench" in run("evaluate", build.path).stdout
    system = true_system(built[0], errors=BenchErrors.of(bench["errors"]))
    powers = system.detectors.powers(system.on_detectors(built[2]))
    assert (build.network(built[2]) - powers).norm() < 0.1 * powers.norm()


def test_what_if_takes_several_errors(built):
    build = built[0]
    result = run("evaluate", build.path, "--json", "--error", 'plate2.x="1.5 lambda"', "--error", "index=0.02")
    accuracy = json.loads(result.stdout)["accuracy"]
    assert accuracy == build.evaluate(errors={"plate2.x": "1.125 mm", "index": 0.02})
    assert accuracy < build.report["headline"]["accuracy"] - 0.1


def test_camera_is_found_mirrored_turned_and_at_its_own_scale(built, tmp_path, monkeypatch):
    monkeypatch.setattr("d2fab.bench.diagnosis._TRIED", 3)  # for speed
    build = copy_of(built[0], tmp_path)
    folder = built[0].path.parent / "camera"
    folder.mkdir()
    for number, light in enumerate(intensity(true_system(build), built[2][:5])):
        seen = ndimage.rotate(ndimage.zoom(light, 1.5, grid_mode=True, mode="nearest"), -2, reshape=False)
        picture = np.pad(seen, ((0, 0), (20, 4)))[6:, ::-1].clip(0)
        Image.fromarray((100 + 4000 * picture / picture.max()).astype(np.uint16)).save(folder / f"{number}.png")
    bench = build.calibrate(camera=folder, progress=False)
    pitch = 0.53 * WAVELENGTH / 3
    assert bench["blunders"] == ["The camera's pictures are mirrored left to right."]
    assert_finds_the_shifts(bench)
    assert bench["camera"] == pytest.approx(
        {"pitch": pitch, "x": -8 * pitch, "y": -3 * pitch, "rotation": np.radians(2)}, rel=0.2
    )
    assert bench["camera"]["pitch"] == pytest.approx(pitch, rel=0.02)


@pytest.mark.parametrize(
    ("white", "exposure", "is_saturated"), [(4095, 0.9, False), (255, 0.1, False), (4095, 2, True)]
)
def test_camera_is_called_saturated_only_if_it_is(built, tmp_path, white, exposure, is_saturated):
    build, _, objects = built
    light = intensity(true_system(build), objects[:3])
    for number, picture in enumerate((exposure * white * light / light.max()).clip(max=white)):
        Image.fromarray(picture.astype(np.uint16)).save(tmp_path / f"{number}.png")
    taken = read_camera(tmp_path)
    camera = CameraPictures(objects[:3], taken.values, taken.at_top, read_build(build.path).plan.geometry)
    assert ["saturated" in each for each in camera.faults(None)] == [True] * is_saturated


@pytest.mark.parametrize(
    ("words", "plates", "spoil"),
    [
        ("Plate 2 is turned by a quarter anticlockwise", lambda a, b: [a, np.rot90(b)], None),
        ("Plate 1 is flipped top to bottom", lambda a, b: [a[::-1], b], None),
        ("Plate 1 is missing", lambda a, b: [0 * a + a.min(), b], None),
        ("they stand as 2, 1", lambda a, b: [b, a], None),
        ("detector 1 is in column 10", None, lambda values: values[:, ::-1]),
        ("Detector 4 hardly follows", None, lambda values: np.where(np.arange(10) == 3, values.mean(), values)),
        ("saturated", None, lambda values: values.clip(max=0.4 * values.max())),
    ],
)
def test_blunder_is_named(built, tmp_path, words, plates, spoil):
    build = copy_of(built[0], tmp_path)
    thickness = plates and np.stack(plates(*build.thickness))
    slight = BenchErrors.of({key: size / 4 for key, size in ERRORS.items})  # benchmarks/bench_errors.py has large ones
    readings = readings_file(built, "blunder", thickness, spoil or np.copy, slight)
    found = build.compare(readings=readings, progress=False)
    assert [words in each for each in found["blunders"]] == [True]


def test_measurements_that_cannot_be_used_leave_the_stored_bench(built, calibrated, tmp_path, snapshot, monkeypatch):
    monkeypatch.setattr("d2fab.bench.search._STARTS", 0)  # a long search would find nothing either
    monkeypatch.setattr("d2fab.bench.diagnosis._TRIED", 2)
    build = copy_of(calibrated[0], tmp_path)
    before = snapshot(build.path)
    shuffled = readings_file(built, "shuffled", spoil=np.random.default_rng(0).permutation)
    result = run("calibrate", build.path, "--readings", shuffled)
    assert (result.exit_code, "does not explain" in result.stdout) == (1, True)

    shuffled.write_text(shuffled.read_text().replace(built[1][3], "stencil_11"))
    result = run("calibrate", build.path, "--readings", shuffled)
    assert (result.exit_code, "line 5: there is no object 'stencil_11'" in result.stderr) == (2, True)
    assert snapshot(build.path) == before

    assert run("calibrate", build.path, "--forget").exit_code == 0
    assert snapshot(build.path).keys() == snapshot(built[0].path).keys()
    assert "not been calibrated" in run("retrain", build.path, "--bench").stderr


def test_retraining_changes_only_the_other_plate_and_suits_the_true_bench(built, calibrated, tmp_path):
    build = calibrated[0]
    result = run("retrain", build.path, "--bench", "--keep", 1, "--out", tmp_path / "new")
    new = d2fab.load(tmp_path / "new")
    assert "If only one plate is printed again" in result.stdout
    assert (new.levels[0] == build.levels[0]).all()
    assert (new.levels[1] != build.levels[1]).any()
    assert new.evaluate() == new.report["headline"]["accuracy"] > build.report["bench"]["accuracy"] + 0.03

    errors = {key: f"{size} lambda" for key, size in SHIFTS.items()}
    errors |= {f"detector{number + 1}.gain": gain - 1 for number, gain in enumerate(GAINS)}
    elsewhere = d2fab.import_layers(
        build.path / "design.toml", tmp_path / "true", levels=f"{new.path}/network.npz:levels", progress=False
    )
    assert elsewhere.evaluate(errors=errors) == pytest.approx(new.evaluate(), abs=0.04)
    with pytest.raises(d2fab.InputError, match="retrained for a calibrated bench"):
        d2fab.build(build.path / "design.toml", new.path, progress=False)


def test_with_every_plate_kept_only_the_weights_change(built, tmp_path):
    uneven = readings_file(built, "uneven", spoil=lambda values: values * GAINS**2, errors=BenchErrors.of({}))
    assert run("calibrate", copy_of(built[0], tmp_path).path, "--readings", uneven).exit_code == 0
    build = d2fab.load(tmp_path / "copy")
    new = build.retrain(tmp_path / "new", keep=[1, 2], progress=False)
    assert (new.path / "stl" / "layer_2.stl").read_bytes() == (build.path / "stl" / "layer_2.stl").read_bytes()
    assert "Multiply each detector's reading by its weight." in new.report["verdict"]["lines"]
    assert np.corrcoef(new.report["trained_for"]["weights"], GAINS)[0, 1] < 0
    assert new.report["headline"]["accuracy"] > build.report["bench"]["accuracy"]
