"""The verdict: at most ten lines, which give the figure, whether to make the part, and the best change.

The sentences here are those that all families of task share. A function that may have nothing to say yields its
sentences, so that a presenter can add them up in its own order.
"""

import math
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from d2fab.design.schema import Design
from d2fab.design.score import Score
from d2fab.design.units import short_power, short_quantity
from d2fab.report.change import sentence
from d2fab.report.evidence import LIKELY_YIELD, Evidence
from d2fab.report.hardware import has_depth, view_of
from d2fab.report.model import Change, Headline, Report, Verdict, given
from d2fab.report.tables import NOTABLE_LOSS
from d2fab.tolerance.records import Tolerance

MOST_LINES = 10
WIDTH = 118  # of a line, which leaves room for its indent on a terminal of 120 columns

_UNLIKELY_YIELD = 0.5
_GOOD_SKILL = 0.8  # of the way from chance to a perfect score; whether less will do is for the user to say
_MOST_CULPRITS = 3
_CLEAR_SIGNAL = 100  # times the detectors' noise
_NOT_SIMULATED = "The files were written and read back, but no light was simulated."
_NOT_YET = "Do not make it yet."
_BAD_NEWS = ("Failed", "Blunder", "Caution", "Do not", "Unlikely", "Not certain")
_ADVICE = ("Make it", "Do not make", "Best change", "No change", "No single")


@dataclass(frozen=True)
class Findings:
    """What a presenter has to say of a build. Within each kind, the gravest sentence comes first.

    Attributes:
        figure: The first line.
        failures: Each fails the build.
        obstacles: Each is a reason not to make the part yet.
        prospects: How likely the part is to work, and the light that it needs.
        cautions: What to know before making it.
        details: What only the page says.
        go_ahead: The decision, if nothing stands in the way and "Make it." would promise too much.
    """

    figure: str
    failures: Sequence[str] = ()
    obstacles: Sequence[str] = ()
    prospects: Sequence[str] = ()
    cautions: Sequence[str] = ()
    details: Sequence[str] = ()
    go_ahead: str = ""


def is_bad_news(line: str) -> bool:
    """Tell by its first words whether a line of a verdict should be marked as a warning."""
    return line.startswith(_BAD_NEWS)


def is_advice(line: str) -> bool:
    """Tell by its first words whether a line of a verdict says what to do."""
    return line.startswith(_ADVICE)


def conclude(evidence: Evidence, findings: Findings, change: Change | None) -> Report:
    """Return the part of a report that holds the headline and the verdict."""
    is_doubtful = any(map(is_bad_news, findings.prospects))
    is_unknown = evidence.report.tolerance is not None and not evidence.tolerance.draws
    make = not (findings.failures or findings.obstacles or is_doubtful or is_unknown)
    decision = _go_ahead(evidence, findings) if make else _NOT_YET
    advice = sentence(change) if change else _without_change(evidence, make)
    return Report(headline=evidence.headline, verdict=_fitted(findings, decision, advice, make, change))


def without_simulation(report: Report, altered: Sequence[str], measured: str) -> Report:
    """Return the verdict on layers that were only exported, which can fail on a design rule alone.

    Args:
        report: It has no scores.
        altered: The exported files that are missing or have changed.
        measured: What a check would measure, such as "the accuracy".
    """
    findings = Findings(
        _NOT_SIMULATED,
        failures=list(broken_rules(report)),
        obstacles=list(altered_files(altered)),
        details=list(full_texts(report, altered)),
    )
    change = Change(command="d2fab check", reason=f"to measure {measured}")
    return Report(verdict=_fitted(findings, _NOT_YET, sentence(change), False, change))


def _go_ahead(evidence: Evidence, findings: Findings) -> str:
    if findings.go_ahead:
        return findings.go_ahead
    score = evidence.headline.score
    has_own_bound = evidence.design.check.bound is not None or evidence.poor_score is not None
    if not has_own_bound and evidence.chance.skill(score) < _GOOD_SKILL:
        return f"Make it, if {score:.0%} is good enough for you."
    return "Make it, but mind the caution below." if any(map(is_bad_news, findings.cautions)) else "Make it."


def _without_change(evidence: Evidence, make: bool) -> str:
    if make:
        return "No change is needed."
    if evidence.falls_short:
        return f"No single setting would mend this. Check the warnings, {evidence.origin.suspects}, and the geometry."
    return "No single setting would mend this. report.html has the details."


def _fitted(findings: Findings, decision: str, advice: str, make: bool, change: Change | None) -> Verdict:
    """Fit the findings into `MOST_LINES`, counting a long sentence as the lines that it wraps to.

    Failures, obstacles and cautions give way from the last one back. A line then counts those left to the page.
    """
    remarks = [*findings.failures, *findings.obstacles, *findings.cautions]
    room = MOST_LINES - _height([findings.figure, decision, *findings.prospects, advice])
    count = len(remarks)
    if _height(remarks) > room:
        while count and _height(remarks[:count]) > room - 1:
            count -= 1
    shown = remarks[:count]
    left_out = remarks[count:]
    failures = len(findings.failures)
    if left_out:
        shown.append(_count_of(left_out, hidden_failures=max(failures - count, 0)))
    lines = (findings.figure, decision, *shown[:failures], *findings.prospects, *shown[failures:], advice)
    details = (*left_out, *findings.details)
    return Verdict(passed=not failures, make=make, lines=lines, change=change, details=details)


def _height(lines: Sequence[str]) -> int:
    return sum(math.ceil(len(line) / WIDTH) for line in lines)


def _count_of(left_out: Sequence[str], hidden_failures: int) -> str:
    def more(count: int, noun: str) -> str:
        return f"{count} more {noun}{'s' if count > 1 else ''}"

    others = len(left_out) - hidden_failures
    if not hidden_failures:
        return f"Caution: report.html has {more(others, 'remark')}."
    beside = f", and {more(others, 'remark')}" if others else ""
    return f"Failed: report.html has {more(hidden_failures, 'failure')}{beside}."


# The figure


def headline_of(design: Design, report: Report, interval: tuple[float, float] | None = None) -> Headline:
    """Return the score of the files from which the layers will be made, as they were read back."""
    format_name = design.hardware.headline_format(design)
    files = report.exports[format_name]
    headline = Headline(score=given(files.score), interval=interval, export=format_name, model=given(files.model))
    return headline.model_copy(update={"without_surrounds": True}) if files.without_surrounds else headline


def interval_aside(headline: Headline) -> str:
    """Return the brackets that follow the headline's figure."""
    if headline.interval is None:
        return "(no sampling error)"
    low, high = headline.interval
    return f"(95% interval: {low:.1%} to {high:.1%})"


def conditions(evidence: Evidence) -> str:
    """Return what to add to the first line if its figure counts plates that were made earlier, or stray light."""
    kept = view_of(evidence.design).kept_clause(evidence.report)
    if evidence.report.trained_for:
        kept += ", on the calibrated bench"
    return f"{kept}, without surrounds" if evidence.headline.without_surrounds else kept


def measured_score(report: Report) -> float | None:
    """Return the score with the scanned plates, or None if the last check was given no scans."""
    return report.measured.score if report.measured else None


# Failures


def no_better_than_chance(evidence: Evidence, rival: str) -> Iterator[str]:
    """Yield a failure if the layers, as designed or as measured, do not clearly beat this `rival`."""
    chance = evidence.chance
    measured = measured_score(evidence.report)
    if not evidence.beats_chance:
        if chance.skill(evidence.headline.score) <= chance.least_skill:
            yield f"Failed: it does little better than {rival}, which would score {chance.typical:.1%}."
        else:
            yield f"Failed: the test is too small to tell it from {rival}, which would score {chance.typical:.1%}."
    elif measured is not None and not chance.is_beaten_by(measured):
        yield f"Failed: the measured part does little better than {rival}, which would score {chance.typical:.1%}."


def collapse(evidence: Evidence) -> Iterator[str]:
    """Yield a failure if most of the simulated stacks lose most of what the layers have learnt."""
    tolerance = evidence.tolerance
    if evidence.beats_chance and evidence.chance.collapses(tolerance):
        yield f"Failed: it collapses under the errors of [process], which leave a mean of {tolerance.mean:.2%}."


def missed_score(design: Design, value: float | None, source: str) -> Iterator[str]:
    """Yield a failure if a score is worse than the design requires.

    Args:
        design: Its [check] bounds the score of any task.
        value: The score, or None if there is none to judge.
        source: The words before the value, such as "the files give".
    """
    required = design.check.bound
    if required is not None and value is not None and not design.task.score.meets(value, required):
        yield f"Failed: {design.check.bound_key} is {required:.2%}, but {source} {value:.2%}."


def missed_yield(design: Design, tolerance: Tolerance) -> Iterator[str]:
    """Yield a failure if fewer of the simulated stacks pass than the design requires."""
    required = design.check.required_yield
    passing = tolerance.passing or 0
    if passing < required:
        yield f"Failed: check.required_yield is {required:.0%}, but the yield is {passing:.0%}."


def broken_rules(report: Report) -> Iterator[str]:
    """Yield a failure for each broken design rule of the process that the design names, without its places and fix."""
    for rule in report.rules:
        if rule.binding:
            fault = re.split("[:;] ", rule.text)[0]
            yield _in_one_line(f"Failed: export.{rule.format}: {fault}.")


# Obstacles and cautions


def altered_files(names: Sequence[str]) -> Iterator[str]:
    """Yield a caution if exported files are no longer those that the figures are for."""
    if names:
        listed = ", ".join(names)
        yield _in_one_line(f"Caution: these files are missing or have changed since they were written: {listed}.")


def weak_formats(evidence: Evidence) -> Iterator[str]:
    """Yield a caution for each format whose files do far worse than the headline's."""
    for name, files in evidence.report.exports.items():
        if files.score is not None and evidence.score.higher_is_better and files.score < evidence.headline.score / 2:
            yield f"Caution: that does not hold for the files in {name}/, which give only {files.score:.2%}."


def unreal_plates(evidence: Evidence) -> Iterator[str]:
    """Yield a caution if the simulation may flatter the layers, or the real ones do worse than training expected."""
    as_masks = f"{evidence.as_masks:.2%}"
    if evidence.depth_is_untested:
        yield "Caution: real plates are not thin, and may do far worse. Only thin masks were simulated."
    elif evidence.loses_to_depth:
        known = "were" if evidence.origin.plate_model_is_known else "were probably"
        yield f"Caution: these layers {known} trained as thin masks, which score {as_masks}. Real plates are not thin."
    if evidence.loses_to_frames:
        yield f"Caution: on the design's own pixels, these layers score {as_masks}. The whole frames do worse."
    if evidence.gain_from_surrounds > NOTABLE_LOSS:
        enclosed = evidence.files.accuracy_with_surrounds
        yield f"Caution: without opaque surrounds, light passes round the plates. With them, it scores {enclosed:.2%}."


def unsettled_sampling(evidence: Evidence, watched: str) -> Iterator[str]:
    """Yield a caution if the headline would still change on a finer grid, to judge by the figures `watched`."""
    sampling = evidence.report.sampling
    if has_depth(evidence.headline.model) and sampling and not sampling.settled:
        yield (
            f"Caution: at {sampling.samples} samples across a pixel, the most that this grid allows, the {watched} "
            f"may still be {sampling.change:.1%} off."
        )


def _in_one_line(text: str) -> str:
    return textwrap.shorten(text, WIDTH, placeholder=" ...")


# Prospects


def passing_verb(score: Score) -> str:
    """Complete "90% of the stacks ... the required score"."""
    return "reach" if score.higher_is_better else "stay within"


def worst_end(score: Score) -> str:
    """Name the score that all but the worst twentieth of the stacks reach."""
    return "5th percentile" if score.higher_is_better else "95th percentile"


def outlook(evidence: Evidence) -> Iterator[str]:
    """Yield how likely a made stack is to work, unless it would be of no use even without errors."""
    tolerance = evidence.tolerance
    if not evidence.beats_chance:
        return
    if not tolerance.draws:
        yield "Workshop errors were not simulated (check.draws = 0)."
        return
    passing = given(tolerance.passing)
    yield (
        f"{_likelihood(passing)} to survive its errors: {passing:.0%} of {tolerance.draws:,} simulated stacks "
        f"{passing_verb(evidence.score)} {tolerance.required:.2%}; {worst_end(evidence.score)} {tolerance.p05:.2%}."
    )


def power_for_clear_signal(design: Design, share: float, reading: str, supply: str) -> Iterator[str]:
    """Yield the power that lifts a reading well above the detectors' noise, for a task that does not simulate it.

    Args:
        design: Gives the noise.
        share: The share of the power that makes the reading.
        reading: Its name, such as "a mean output".
        supply: What must have that power, such as "each input".
    """
    noise = design.process.detector_noise
    if noise and share > 0:
        power = short_power(float(f"{_CLEAR_SIGNAL * noise / share:.2g}"))
        yield f"For {reading} of {_CLEAR_SIGNAL} times {short_power(noise)} of detector noise, {supply} needs {power}."


def _likelihood(passing: float) -> str:
    if passing >= LIKELY_YIELD:
        return "Likely"
    return "Unlikely" if passing < _UNLIKELY_YIELD else "Not certain"


# Details, for the page


def full_texts(report: Report, altered: Sequence[str]) -> Iterator[str]:
    """Yield in full the broken rules and the list of altered files, which the verdict may have cut short."""
    for rule in report.rules:
        if rule.binding:
            yield f"Broken rule of export.{rule.format}: {rule.text}."
    if altered:
        yield f"The figures are for these files as they were written: {', '.join(altered)}."


def culprits(evidence: Evidence) -> Iterator[str]:
    """Yield the errors that are most to blame for a low yield."""
    worst = [
        f"{error.key} ({short_quantity(error.size, error.unit)}; "
        f"its limit alone is {short_quantity(error.limit, error.unit)})"
        for error in evidence.tolerance.errors[:_MOST_CULPRITS]
        if error.size
    ]
    if worst and evidence.errors_cost_yield:
        yield f"Errors add up. Tighten these first: {', '.join(worst)}."
