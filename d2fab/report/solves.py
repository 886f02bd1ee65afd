"""What the report says of the solves of Maxwell's equations."""

from collections.abc import Iterator

from d2fab.design.full_wave.counts import needs_solves, obstacle_to_solves
from d2fab.report.evidence import Evidence
from d2fab.report.model import Report
from d2fab.report.tables import Row
from d2fab.tolerance.records import Solves


def finding(evidence: Evidence) -> Iterator[str]:
    """Yield the verdict's line on what the solves found, or on their lack where that matters."""
    solves = evidence.report.maxwell
    if not evidence.beats_chance:
        return
    if solves is None and needs_solves(evidence.design, evidence.geometry):
        obstacle = obstacle_to_solves(evidence.geometry)
        remedy = f"Maxwell's equations cannot help: {obstacle}" if obstacle else "check.maxwell finds by how much"
        yield f"The figure is by a scalar model, which flatters plates like these. {remedy}."
    if solves:
        yield (
            f"The figure is by Maxwell's equations, from {_counted(solves)}{remainder(solves)}. "
            f"The scalar model alone gives {solves.without_solves:.2%}."
        )


def rows(report: Report) -> Iterator[Row]:
    """Yield the table's row on how good the solves are."""
    if report.maxwell:
        yield "Maxwell's equations", quality(report.maxwell)


def remainder(solves: Solves) -> str:
    """Return the clause that gives the error of what was not solved, if there is any."""
    return f", to ±{100 * solves.remainder_error:.1f} points" if solves.remainder_error else ""


def quality(solves: Solves) -> str:
    """Say how much was solved, and how closely."""
    verb = "holds" if solves.count == 1 else "hold"
    clauses = [f"{_counted(solves)} {verb} {solves.energy:.1%} of the light", f"residual {solves.residual:.3f}"]
    if solves.sampling_change is not None:
        clauses.append(f"a finer mesh changes the field by {solves.sampling_change:.1%}")
    return "; ".join(clauses)


def _counted(solves: Solves) -> str:
    return "1 solve" if solves.count == 1 else f"{solves.count} solves"
