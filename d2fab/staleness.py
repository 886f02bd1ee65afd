"""What in a stored build no longer fits its design, after an edit or a --set."""

from collections.abc import Mapping

from d2fab.design.export import Format
from d2fab.report.verdict import Report
from d2fab.stages import tolerance_settings
from d2fab.stored import Stored, still_holds


def kind_changed(stored: Stored) -> bool:
    """Whether a design for plates has become one for modulators, or the reverse."""
    return stored.plan.design.judged_as_thin != (stored.report["model"] == "thin")


def thick_changed(stored: Stored) -> bool:
    return stored.plan.design.check.thick != ("thick" in stored.by_model)


def frames_changed(stored: Stored, report: Report) -> bool:
    """Every figure of a design for a device is that of its whole frames."""
    before, after = (each["exports"].get("slm", {}).get("plates_sha256") for each in (stored.report, report))
    return bool(stored.plan.design.device) and before != after


def tolerance_outdated(stored: Stored) -> bool:
    return not still_holds(stored.report["tolerance"]["settings"], tolerance_settings(stored.plan.design))


def outdated_formats(stored: Stored) -> list[str]:
    written, design = stored.report["exports"], stored.plan.design
    return [
        name
        for name, settings in design.export.formats().items()
        if name not in written or not _as_written(settings, written[name]["settings"])
    ]


def _as_written(settings: Format, recorded: Mapping[str, object]) -> bool:
    """A key that the build's version lacked counts as written at its default, or at whatever "auto" now gives."""
    defaults = {key: value for key, value in type(settings)().model_dump(mode="json").items() if value != "auto"}
    return still_holds(defaults | dict(recorded), settings.model_dump(mode="json"))
