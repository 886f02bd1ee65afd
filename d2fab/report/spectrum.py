"""What the report says about light of several wavelengths."""

from collections.abc import Iterator
from dataclasses import replace

from d2fab.design.score import Score
from d2fab.design.units import short_length
from d2fab.report.charts import LARGE, Chart, plain_axis, score_axis
from d2fab.report.model import Report
from d2fab.report.tables import Row
from d2fab.tolerance.records import ByWavelength

_MOST_LISTED = 4  # wavelengths, each with a row of its own
_UNSETTLED = 0.02


def rows(report: Report) -> Iterator[Row]:
    """Yield the score at each of a few wavelengths or else its range, and how well a band is sampled."""
    if found := report.by_wavelength:
        listed = sorted(zip(found.wavelengths, found.scores, strict=True))
        if len(listed) <= _MOST_LISTED:
            yield from ((_label(found, short_length(wavelength)), f"{score:.2%}") for wavelength, score in listed)
        else:
            span = f"from {short_length(listed[0][0])} to {short_length(listed[-1][0])}"
            yield f"{_label(found, 'each wavelength')}, {span}", f"{min(found.scores):.2%} to {max(found.scores):.2%}"
    sampling = report.sampling
    if sampling and sampling.wavelengths:
        yield (
            "wavelengths that sample the band",
            f"{sampling.wavelengths}; more change the light by {sampling.wavelengths_change:.1%}",
        )


def cautions(report: Report) -> Iterator[str]:
    """Yield a caution if even the most wavelengths do not sample the band."""
    sampling = report.sampling
    if sampling and (change := sampling.wavelengths_change or 0) > _UNSETTLED:
        yield f"Caution: {sampling.wavelengths} wavelengths sample this band only to {change:.1%}."


def chart(report: Report, score: Score) -> Chart | None:
    """Chart the score against the wavelength, or return None if there is only one."""
    found = report.by_wavelength
    if found is None or len(found.wavelengths) < 2:
        return None
    points = sorted(zip(found.wavelengths, found.scores, strict=True))
    wavelengths = replace(plain_axis("wavelength", found.wavelengths), unit="m")
    title = f"{score.name[0].upper()}{score.name[1:]} {_label(found, 'each wavelength')}"
    return Chart(title, wavelengths, score_axis(score.name, found.scores), points, size=LARGE)


def _label(found: ByWavelength, wavelength: str) -> str:
    return f"for the class of {wavelength}" if found.are_classes else f"at {wavelength} alone"
