"""The figures as rows of text, for the terminal and the page."""

from d2fab.design.schema import Design, Robustness
from d2fab.design.units import short_quantity
from d2fab.report.verdict import Report


def figure_rows(design: Design, report: Report) -> list[tuple[str, str]]:
    if "accuracy" not in report:
        return _import_rows(design, report)
    transforms = design.robustness != Robustness()

    def pair(plain: str, transformed: str) -> str:
        return f"{plain}; {transformed} transformed" if transforms else plain

    def accuracy(figures: Report, key: str) -> str:
        return pair(f"{figures[key]:.2%}", f"{figures[f'{key}_transformed']:.2%}")

    rows = [
        (f"{name.upper()} files, {_file_model(design, name)}", accuracy(figures, "accuracy"))
        for name, figures in report["exports"].items()
    ]
    rows += _accessory_rows(report["exports"].get("stl", {}))
    models = ("thin",) if list(report["exports"]) == ["slm"] or not design.check.thick else ("thick", "thin")
    origin = "imported" if "imported" in report else "trained"
    rows += [(f"{origin} levels, {model} model", accuracy(report["accuracy"], model)) for model in models]
    if "measured" in report:
        rows.append((f"as measured, {report['measured']['model']} model", accuracy(report["measured"], "accuracy")))
    tolerance = report["tolerance"]
    both = tolerance, tolerance["transformed"]
    drawn, real = ("whole frames" if design.device else f"{each['model']} model" for each in (tolerance, report))
    if tolerance["draws"]:
        rows.append((f"with errors, {drawn}: mean", pair(*(f"{each['mean']:.2%}" for each in both))))
        rows.append((f"with errors, {drawn}: 5th percentile", pair(*(f"{each['p05']:.2%}" for each in both))))
    if count := len(tolerance["shortcut_errors"]):
        worst = pair(*(f"{100 * max(each['shortcut_errors'], key=abs):+.2f} points" for each in both))
        rows.append((f"shortcut's worst error, in {count} of the draws", worst))
    rows += [
        (f"shortcut's error at the limit of {row['key']}", f"{100 * row['shortcut_error']:+.2f} points")
        for row in tolerance["errors"]
        if "shortcut_error" in row
    ]
    rows.append(
        (
            f"efficiency, {real}",
            f"{100 * report['efficiency']:.3g}% of the light reaches the correct detector",
        )
    )
    if report["model"] == "thick":
        rows.append(("reflection", f"the plates' faces lose {report['reflection_loss']:.0%}, which is counted"))
    return rows + _import_rows(design, report)


def _file_model(design: Design, name: str) -> str:
    plates = "thick model" if design.check.thick else "thin model"
    return "whole frames" if design.device else "phase only" if name == "slm" else plates


def _accessory_rows(stl: Report) -> list[tuple[str, str]]:
    rows = []
    if "accuracy_without_surrounds" in stl:
        rows.append(("STL files without surrounds", f"{stl['accuracy_without_surrounds']:.2%}"))
    if stencils := stl.get("stencils"):
        right = sum(file["read_as"] == file["class"] for file in stencils["files"])
        printed = f"{stencils['accuracy']:.2%} coated, {stencils['accuracy_uncoated']:.2%} bare"
        rows += [
            (f"objects as printed stencils, with {stencils['hold']}", printed),
            ("objects as foil stencils", f"{stencils['accuracy_foil']:.2%}"),
            ("stencil files", f"{right} of {len(stencils['files'])} are read correctly"),
        ]
    return rows


def _import_rows(design: Design, report: Report) -> list[tuple[str, str]]:
    if not (account := report.get("imported")):
        return []
    phase, thickness = account["phase_error"], account["thickness_error"]
    rows = [
        ("imported", f"{account['kind']} from {account['file']}"),
        ("quantising error in phase", f"{phase['rms']:.3f} rad rms, {phase['max']:.3f} rad at most"),
    ]
    if not design.on_modulators:
        rms, most = (short_quantity(round(thickness[name], 13), "m") for name in ("rms", "max"))
        rows.append(("quantising error in thickness", f"{rms} rms, {most} at most"))
    if any(account["phase_offsets"]):
        offsets = ", ".join(f"{offset:.3f}" for offset in account["phase_offsets"])
        rows.append(("added to each layer, to fit the levels", f"{offsets} rad, which changes no power"))
    return rows


def budget_rows(report: Report) -> list[tuple[str, str, str]]:
    """Each error's key, its stated size, and the largest size that keeps the required accuracy."""
    return [
        (
            row["key"],
            short_quantity(row["size"], row["unit"]) if row["size"] else "-",
            "over " * (not row["limit_reached"]) + short_quantity(row["limit"], row["unit"])
            if row["limit"]
            else "none will do",
        )
        for row in report["tolerance"]["errors"]
    ]
