"""The verdict, figures and pictures of plates that make a linear map."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from d2fab.design.geometry import Geometry
from d2fab.design.schema import Design
from d2fab.report.accuracy import learning_curve
from d2fab.report.pictures import GLOW, ColourBar, picture, side_for
from d2fab.report.verdict import Report, altered_files, broken_rules, culprits, outlook, plates_named, unsettled
from d2fab.report.workshop import budget, histogram

_POOR_FIT = 0.9


def judge(design: Design, geometry: Geometry, report: Report, altered: list[str]) -> Report:
    source = "slm" if design.on_modulators else next(iter(design.export.formats()))
    files, inputs, outputs = report["exports"][source], len(geometry.ports), len(geometry.detectors)
    kept = f", with {plates_named(report['kept'])} as measured" if "kept" in report and source != "slm" else ""
    lines = [
        f"The {source.upper()} files make the map from {inputs} inputs to {outputs} outputs with a fidelity of "
        f"{files['fidelity']:.2%} and an efficiency of {_share(files['efficiency'])}, "
        f"in the {files['model']} model{kept}.",
        *_cautions(design, report, files["fidelity"]),
        *([outlook(design, report["tolerance"]), *culprits(report)] if files["fidelity"] >= _POOR_FIT else []),
        *altered_files(altered),
        *unsettled(report, files["model"]),
    ]
    failures = [f"Failed: {failure}" for failure in _failures(design, report, files["fidelity"])] + broken_rules(report)
    return {
        "headline": {"fidelity": files["fidelity"], "export": source, "model": files["model"]},
        "verdict": {"passed": not failures, "lines": failures + lines},
    }


def figure_rows(design: Design, report: Report) -> list[tuple[str, str]]:
    made = {f"{name.upper()} files": figures for name, figures in report["exports"].items()}
    made |= {"as measured": report["measured"]} if "measured" in report else {}
    rows = [
        (f"{name}, {each['model']} model", f"{each['fidelity']:.2%}, at an efficiency of {_share(each['efficiency'])}")
        for name, each in made.items()
    ]
    rows += [(f"trained levels, {model} model", f"{value:.2%}") for model, value in report["fidelity"].items()]
    if (tolerance := report["tolerance"])["draws"]:
        names = {"mean": "mean", "p05": "5th percentile"}
        rows += [(f"with errors, {tolerance['model']} model: {names[key]}", f"{tolerance[key]:.2%}") for key in names]
    return rows


def page_values(report: Report, light: Mapping[str, NDArray[Any]], layer: str) -> dict[str, Any]:
    matrices = {}
    if light:
        wanted, made = light["target"], light["made"].astype(complex)
        made = made * np.vdot(made, wanted) / (np.vdot(made, made) or 1)
        shown = {"wanted": wanted, "made": made, "their difference": made - wanted}
        side, most = side_for(len(shown), 200_000), float(abs(wanted).max())
        matrices = {name: picture(abs(matrix), 0, most, GLOW, side) for name, matrix in shown.items()}
    return {
        "histogram": histogram(report),
        "budget": budget(report, layer),
        "learning": learning_curve(report),
        "matrices": matrices,
        "matrix_bar": ColourBar(GLOW, "0", "the largest wanted"),
    }


def _cautions(design: Design, report: Report, fidelity: float) -> Iterator[str]:
    if fidelity < _POOR_FIT:
        yield "Caution: this is a poor fit. Check the warnings, or add layers, pixels or train.steps."
    if measured := report.get("measured"):
        yield f"With {plates_named(measured['plates'])} as measured, the fidelity is {measured['fidelity']:.2%}."
    if design.train.model == "thin" and not design.on_modulators:
        yield 'Caution: these levels and their tolerance are for thin masks. Real plates need train.model = "thick".'


def _failures(design: Design, report: Report, fidelity: float) -> Iterator[str]:
    check, share = design.check, report["tolerance"]["yield"]
    least = min(fidelity, report.get("measured", {}).get("fidelity", 1))
    if check.required_accuracy != "auto" and least < check.required_accuracy:
        yield f"check.required_accuracy is {check.required_accuracy:.2%}, but the fidelity is {least:.2%}."
    if check.required_yield > (share or 0):
        yield f"check.required_yield is {check.required_yield:.0%}, but the yield is {share:.0%}."


def _share(fraction: float) -> str:
    return f"{100 * fraction:.3g}%"
