"""Verdicts and tables: for a task that the report has never heard of, and for layers of the user's own."""

import csv
import html
from types import SimpleNamespace

import numpy as np
import pytest

from d2fab.compiler.plan import make_plan
from d2fab.design import kinds
from d2fab.design.score import ACCURACY, Score
from d2fab.design.values import Number
from d2fab.report.comparison import Entry, summary_rows, write_comparison
from d2fab.report.model import FROM_PYTHON, Exported, Imported, Measured, Report, Rounding
from d2fab.report.page import render_page, summary_html
from d2fab.report.presenters import presenter_for
from d2fab.report.process_errors import budget
from d2fab.report.readings import reading_table
from d2fab.runtime.progress import Progress
from d2fab.tasks.fixed_inputs import FixedInputTask
from d2fab.tolerance.assessment import assess_tolerance
from d2fab.tolerance.fixed_inputs import FixedInputEvaluation
from d2fab.tolerance.modelled import ModelledStack
from d2fab.tolerance.targets import TargetDraws
from d2fab.train.fixed_inputs import FixedInputs
from d2fab.train.loop import train

QUIET = Progress(False)
EXACT = Rounding(rms=0, max=0)
OWN_NETWORK = Imported(file=FROM_PYTHON, kind="levels", phase_error=EXACT, thickness_error=EXACT, phase_offsets=(0, 0))
SPLITTER = """
[light]
wavelength = "0.75 mm"
[material]
n = 1.7
[layers]
count = 2
pixels = [17, 20]
pitch = "0.4 mm"
spacing = "6 mm"
thickness = ["0.5 mm", "auto"]
[input]
size = "3 mm"
[detectors]
size = "1.2 mm"
field = "5 mm"
[target]
shares = [0.6, 0.3, 0.1]
[train]
model = "thin"
steps = 30
errors = false
[process]
shift = "0.4 mm"
[export.gds]
[check]
thick = false
draws = 8
curve_draws = 1
"""


class Evenness(FixedInputTask):
    """Divide one beam among the detectors in the given shares."""

    score = Score("match")
    explanation = "How well the <shares> are met."
    poor_score = 0.8

    shares: tuple[Number, ...]

    def read_target(self, seed):
        return np.array(self.shares)

    def score_of(self, readings, target):
        return 1 - (readings[0] / readings.sum() - target).abs().sum() / 2

    def achievement(self, geometry):
        return "split the beam"


class Misdivision(Evenness):
    """The same, with a score that is better when lower."""

    score = Score("error", higher_is_better=False)
    poor_score = 0.2

    def score_of(self, readings, target):
        return 1 - super().score_of(readings, target)


def changed(record, **fields):
    return record.model_copy(update=fields)


def lines_of(plan, report):
    return presenter_for(plan.design, plan.geometry).judge(report, []).verdict.lines


def page_of(plan, report, levels, light=None):
    return render_page(plan.design, plan.geometry, plan.data.classes, levels, report, plan.sizes(), light or {}, {}, ())


def with_score(report, score):
    return changed(report, exports={name: changed(files, score=score) for name, files in report.exports.items()})


def from_python(report):
    return changed(report.without("training"), imported=OWN_NETWORK)


def trained_and_judged(plan):
    """Return the levels, the report and the arrays of light.npz, as a build would have them."""
    design = plan.design
    trained = train(design, plan.geometry, FixedInputs(design.task, plan.target), None, QUIET)
    stack = ModelledStack(plan.geometry, plan.geometry.plate.thickness(trained.levels), "thin")
    evaluation = FixedInputEvaluation(design.task, plan.geometry, plan.target)
    shaped = evaluation.figures(stack.system)
    files = Exported(model="thin", score=shaped.score, efficiency=shaped.efficiency)
    report = Report(
        training=trained.record,
        exports={"gds": files},
        scores={"thin": files.score},
        model="thin",
        tolerance=assess_tolerance(
            design, TargetDraws(stack, evaluation, design.seed, evaluation.figures(stack.system)), QUIET
        ),
    )
    report = report.updated(presenter_for(design, plan.geometry).judge(report, []))
    return trained.levels, report, {"target": plan.target, "made": evaluation.readings(stack.system).T.numpy()}


@pytest.fixture(scope="module", params=[Evenness, Misdivision])
def splitter(request, tmp_path_factory):
    """Layers for a new task. `bad` and `good` are scores at the two ends of its range."""
    task = request.param
    path = tmp_path_factory.mktemp("splitter") / "splitter.toml"
    path.write_text(SPLITTER)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(kinds.TARGETS, "shares", f"{__name__}:{task.__name__}")
        levels, report, light = trained_and_judged(make_plan(path))
        bad, good = (0.1, 0.99) if task.score.higher_is_better else (0.9, 0.01)
        yield SimpleNamespace(
            levels=levels,
            light=light,
            score=task.score,
            report=report,
            plan_with=lambda overrides=None: make_plan(path, overrides),
            bad=bad,
            good=good,
        )


@pytest.fixture
def classifier(small_build):
    return Report.from_json(small_build.report, ACCURACY)


def test_a_new_task_is_reported_in_its_own_words(splitter):
    report = splitter.report
    named = {"match": "a match", "error": "an error"}[splitter.score.name]
    assert report.verdict.lines[0].startswith(
        f"The GDS files split the beam with {named} of {report.headline.score:.2%}"
    )
    assert not any("poor fit" in line for line in report.verdict.lines)
    page = page_of(splitter.plan_with(), report, splitter.levels, splitter.light)
    assert "How well the &lt;shares&gt; are met." in page
    assert f"Simulated stacks, by {splitter.score.name}" in page
    assert f"{splitter.score.name.capitalize()} at each step" in page
    share = 100 * splitter.light["made"][0, 0]
    cells = (f"{share:.3g}%", f"{share / 100 / splitter.light['made'].sum():.3g}", "0.6")
    assert "".join(f'<td class="number">{cell}</td>' for cell in cells) in page
    assert not any(word in page.lower() for word in ("fidelity", "accuracy", "matrix", "where each input goes"))
    assert "even without errors" not in page


def test_the_table_of_readings_is_bounded_and_gives_only_powers_as_shares():
    large = reading_table(np.full((100, 10), 0.005), np.ones((100, 10)), are_powers=True)
    assert (len(large.rows), large.headings[-1], large.rows[0][:2]) == (32, "input 7", ["0", "0.5%"])
    assert "256 of the 1,000" in large.note
    amplitudes = reading_table(np.array([[0.5j]]), np.array([[True]]), are_powers=False)
    assert amplitudes.rows == [["0", "0+0.5j", "1"]]


def test_a_requirement_bounds_the_score_from_its_worse_side(splitter):
    plan = splitter.plan_with({"check.required_accuracy": 0.5})
    presenter = presenter_for(plan.design, plan.geometry)
    good = with_score(splitter.report, splitter.good)
    assert presenter.judge(good, []).verdict.passed

    bad = presenter.judge(with_score(splitter.report, splitter.bad), []).verdict
    failure = f"Failed: check.required_accuracy is 50.00%, but the {splitter.score.name} is {splitter.bad:.2%}."
    assert (bad.passed, failure in bad.lines) == (False, True)
    assert any("little better than untrained layers" in line for line in bad.lines)
    assert any("poor fit" in line for line in bad.lines)
    assert failure in lines_of(plan, changed(good, measured=Measured(score=splitter.bad)))


def test_the_errors_are_told_in_the_direction_of_the_score(splitter):
    plan = splitter.plan_with()
    tolerance = splitter.report.tolerance
    verb, end = ("reach", "5th") if splitter.score.higher_is_better else ("stay within", "95th")
    assert any(f"simulated stacks {verb} {tolerance.required:.2%}" in line for line in splitter.report.verdict.lines)
    rows = dict(presenter_for(plan.design, plan.geometry).figure_rows(splitter.report))
    percentile = np.percentile(tolerance.scores, int(end.removesuffix("th")))
    assert rows[f"with errors, thin model: {end} percentile"] == f"{percentile:.2%}"

    doubtful = changed(splitter.report, tolerance=changed(tolerance, passing=0.5))
    details = presenter_for(plan.design, plan.geometry).judge(doubtful, []).verdict.details
    assert any("Tighten these first" in line for line in details)
    for line in budget(tolerance, splitter.score, "plate"):
        assert line.chart.y.low <= tolerance.nominal <= line.chart.y.high
        assert line.chart.y.high - line.chart.y.low < 0.15
        assert line.chart.x.high > 0


def test_a_new_task_is_compared_by_its_own_score(splitter, tmp_path, monkeypatch):
    monkeypatch.setattr("d2fab.report.comparison.plot_learning", lambda *_: None)
    design = splitter.plan_with().design
    entries = [Entry("a", "a", design, splitter.report, {}), Entry("b", "b", design, from_python(splitter.report), {})]
    score = splitter.report.headline.score
    assert summary_rows(entries)[0][2:4] == (splitter.score.name, "")
    assert summary_rows(entries)[1][1:4] == (f"thin, as {splitter.score.name}", f"{score:.2%}", "")
    write_comparison(tmp_path, entries)
    rows = list(csv.DictReader((tmp_path / "summary.csv").read_text().splitlines()))
    assert [(float(row["accuracy"]), row["steps"]) for row in rows] == [(score, "30"), (score, "")]


def test_a_fixed_input_task_may_come_from_the_users_network(splitter):
    plan = splitter.plan_with({"layers.spacing": ["6 mm"] * 3})  # so that no layer can be added
    report = from_python(with_score(changed(splitter.report, scores={"thin": 0.5, "thick": 0.5}), splitter.bad))
    report = changed(report, exports={"gds": changed(report.exports["gds"], model="thick")})
    verdict = " ".join(lines_of(plan, report))
    assert "your training loop" in verdict
    assert "train.steps" not in verdict
    page = page_of(plan, report, splitter.levels)
    assert "your own network in Python" in page
    assert "at each step" not in page
    assert FROM_PYTHON in summary_html(plan.design, plan.geometry, report, splitter.levels)


def test_the_users_network_gets_no_advice_on_keys_that_did_not_train_it(plan_with, small_build, classifier):
    plan = plan_with({"layers.spacing": ["10 lambda"] * 3, "detectors.size": "4 mm"})  # it has room for nothing more
    report = from_python(changed(classifier, confusion=((90, 0, 0), (9, 1, 0), (0, 0, 10))))
    guessing = lines_of(plan, with_score(report, 0.35))
    doubtful = lines_of(plan, changed(report, tolerance=changed(report.tolerance, passing=0.5)))
    assert guessing[1].startswith("Do not make") and "your training loop" in guessing[-1]
    assert not any("train." in line for line in guessing + doubtful)
    report = report.updated(presenter_for(plan.design, plan.geometry).judge(report, []))
    page = page_of(plan, report, small_build.levels)
    assert "your own network in Python" in page
    assert not any(words in page for words in ("quantising", "Nothing was trained", "d2fab build"))


@pytest.mark.parametrize(("model", "cautioned"), [("thin", True), ("thick", False)])
def test_the_users_network_is_known_to_have_the_designs_plate_model(plan_with, classifier, model, cautioned):
    report = from_python(changed(classifier, scores=classifier.scores | {"thin": 1, "thick": 0.9}))
    verdict = " ".join(lines_of(plan_with({"train.model": model}), report))
    assert "probably" not in verdict
    assert ("were trained as thin masks" in verdict) == cautioned


def test_the_users_loss_is_named_beside_the_learning_curve(plan_with, small_build, classifier):
    plan = plan_with()
    report = changed(classifier, custom_loss="<lambda>", confusion=((90, 0, 0), (9, 1, 0), (0, 0, 10)))
    assert ("trained with", "your own loss, <lambda>") in presenter_for(plan.design, plan.geometry).figure_rows(report)
    page = page_of(plan, report, small_build.levels)
    assert "The layers were trained with your own loss, &lt;lambda&gt;." in page
    assert "Accuracy on each step's batch" in html.unescape(page)
    verdict = " ".join(lines_of(plan, with_score(report, 0.35)))
    assert 'call `d2fab.build` with `overrides={"train.steps": 200}`' in verdict
    assert "train.balance" not in verdict  # it weighs only the built-in loss


@pytest.mark.parametrize(("error", "cautioned"), [(0.008, False), (-0.035, True)])
def test_verdict_cautions_against_a_shortcut_that_is_far_off(plan_with, classifier, error, cautioned):
    transformed = changed(classifier.tolerance.transformed, shortcut_errors=(error,))
    tolerance = changed(classifier.tolerance, shortcut_errors=(0.001,), transformed=transformed)
    lines = lines_of(plan_with(), changed(classifier, tolerance=tolerance))
    assert any("points off the full model" in line for line in lines) == cautioned
