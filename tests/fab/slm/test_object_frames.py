"""Objects as frames, which are judged here by reading them with Pillow."""

import csv
import math

import numpy as np
import pytest
from helpers import run
from PIL import Image

from d2fab.fab.slm.object_panels import panel_for

DMD = ("--pixels", "200x260", "--pitch", "39.75 um")  # an object covers 160 x 160 of them
RAMP = np.tile(np.linspace(0, 1, 8), (8, 1)) * np.linspace(1, 0.5, 8)[:, None]


def test_test_objects_score_as_the_table_says_and_no_folder_is_written_twice(small_build, tmp_path, snapshot):
    panel = {"pixels": [200, 260], "pitch": "39.75 um"}
    written = small_build.object_frames(panel, tmp_path / "out", count=30, progress=False)
    rows = list(csv.DictReader((tmp_path / "out" / "frames.csv").read_text().splitlines()))
    assert [row["class"] for row in rows] == ["0", "1", "2"] * 10
    assert written.score == np.mean([row["class"] == row["read_as"] for row in rows]) > 0.8
    assert written.score == pytest.approx(written.score_as_designed, abs=0.04)

    before = snapshot(tmp_path)
    result = run("objects", small_build.path, *DMD, "--out", tmp_path / "out")
    assert (result.exit_code, "is there already" in result.stderr, snapshot(tmp_path)) == (2, True, before)


def test_score_is_that_of_the_frames(small_build, tmp_path):
    panel = {"pixels": [200, 260], "pitch": "39.75 um"}
    dark = small_build.object_frames(panel, tmp_path, count=12, threshold=0.99, progress=False)
    assert dark.score < 0.5 < dark.score_as_designed


def test_share_of_mirrors_is_the_grey_at_the_size_of_the_design(small_build, tmp_path):
    (tmp_path / "2").mkdir()
    Image.fromarray(np.rint(255 * RAMP).astype(np.uint8)).save(tmp_path / "2" / "ramp.png")
    assert run("objects", small_build.path, tmp_path / "2", *DMD, "--out", tmp_path / "out").exit_code == 0
    frame = Image.open(tmp_path / "out" / "frame_1.bmp")
    assert (frame.mode, frame.size) == ("1", (260, 200))
    is_on = np.asarray(frame)
    on_object = is_on[20:180, 50:210]
    assert on_object.sum() == is_on.sum()
    np.testing.assert_allclose(on_object.reshape(8, 20, 8, 20).mean((1, 3)), RAMP, atol=0.04)
    assert "ramp.png,2," in (tmp_path / "out" / "frames.csv").read_text()


@pytest.mark.parametrize(("sign", "bits"), [(1, 8), (-1, 10)])
def test_greys_of_a_phase_object_follow_the_sign_and_the_stroke(plan_with, tmp_path, sign, bits):
    table = {"pixels": [12, 16], "pitch": "0.795 mm", "sign": sign, "bits": bits, "stroke": 1.25}
    panel = panel_for(plan_with({"input.encoding": "phase"}).design, (8, 8), table, None)
    wanted = np.exp(1j * math.pi * RAMP)
    panel.write(tmp_path / "frame", wanted)
    greys = np.asarray(Image.open(tmp_path / "frame.png"), float)
    delays = sign * math.tau * 1.25 * (greys[2:10, 4:12] - greys[0, 0]) / 2**bits
    np.testing.assert_allclose(np.exp(1j * delays), wanted, atol=0.02)
    np.testing.assert_allclose(panel.read(tmp_path / "frame"), wanted, atol=0.02)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ((), "give its pixels and pitch"),
        (("--pixels", "200", "--pitch", "40 um"), "the rows and the columns"),
        (("--pixels", "200x260", "--pitch", "8 um"), "31.8 um or more"),
        (("--pixels", "200x260", "--pitch", "8 mm"), "hardly any"),
        (("--panel", "holoeye-pluto-2"), "this design has amplitude objects"),
        ((*DMD, "--threshold", "128"), "between 0 and 1"),
        ((*DMD, "--count", "10001"), "from 1 to 10,000"),
    ],
)
def test_panel_that_cannot_show_the_objects_is_refused(small_build, tmp_path, options, words):
    result = run("objects", small_build.path, *options, "--out", tmp_path / "out")
    assert (result.exit_code, words in result.stderr, (tmp_path / "out").exists()) == (2, True, False)
