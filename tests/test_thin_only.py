import pytest

import d2fab
from d2fab import pipeline
from d2fab.progress import Progress

THIN = {"train.model": "thin", "export": {"gds": {}}}


def test_a_thin_only_build_warns_and_a_check_brings_the_figures_of_a_full_build(design_file, tmp_path):
    full = d2fab.build(design_file, tmp_path / "full", overrides=THIN, progress=False).report
    quick = d2fab.build(design_file, tmp_path / "quick", overrides=THIN | {"check.thick": False}, progress=False)
    assert quick.report["accuracy"] == {key: full["accuracy"][key] for key in ("thin", "thin_transformed")}
    assert quick.report["headline"]["model"] == quick.report["model"] == "thin"
    page = (quick.path / "report.html").read_text(encoding="utf-8")
    assert "real plates are not thin" in page
    assert "thick model" not in page

    pipeline.check(quick.path, {"check.thick": True}, Progress(False))
    again = d2fab.load(quick.path).report
    for key in ("accuracy", "headline", "model", "efficiency", "confusion", "tolerance", "verdict"):
        assert again[key] == full[key]


def test_plates_that_were_trained_thick_cannot_be_judged_thin_only(plan_with):
    with pytest.raises(d2fab.InputError, match=r"check\.thick"):
        plan_with({"train.model": "thick", "check.thick": False})
