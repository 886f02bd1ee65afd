"""The figures as rows of text, for the terminal and the page."""

from d2fab.design.schema import Design, Robustness
from d2fab.design.units import short_quantity
from d2fab.report.verdict import Report


def figure_rows(design: Design, report: Report) -> list[tuple[str, str]]:
    transforms = design.robustness != Robustness()

    def pair(plain: str, transformed: str) -> str:
        return f"{plain}; {transformed} transformed" if transforms else plain

    def accuracy(figures: Report, key: str) -> str:
        return pair(f"{figures[key]:.2%}", f"{figures[f'{key}_transformed']:.2%}")

    rows = [
        (f"{name.upper()} files, {'phase only' if name == 'slm' else 'thick model'}", accuracy(figures, "accuracy"))
        for name, figures in report["exports"].items()
    ]
    models = ("thin",) if list(report["exports"]) == ["slm"] else ("thick", "thin")
    rows += [(f"trained levels, {model} model", accuracy(report["accuracy"], model)) for model in models]
    if "measured" in report:
        rows.append(("as measured, thick model", accuracy(report["measured"], "accuracy")))
    tolerance = report["tolerance"]
    both = tolerance, tolerance["transformed"]
    if tolerance["draws"]:
        rows.append((f"with errors, {tolerance['model']} model: mean", pair(*(f"{each['mean']:.2%}" for each in both))))
        rows.append(
            (f"with errors, {tolerance['model']} model: 5th percentile", pair(*(f"{each['p05']:.2%}" for each in both)))
        )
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
            f"efficiency, {report['model']} model",
            f"{100 * report['efficiency']:.3g}% of the light reaches the correct detector",
        )
    )
    if report["model"] == "thick":
        rows.append(("reflection", f"the plates' faces lose {report['reflection_loss']:.0%}, which is counted"))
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
