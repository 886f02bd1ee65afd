"""The verdict's length, its interval, what fails a build, and the one change that it advises."""

import re
import shlex

import numpy as np
import pytest
from helpers import run
from scipy.stats import binomtest

import d2fab
from d2fab.compiler.commands.reopening import require_own_keys
from d2fab.compiler.plan import make_plan
from d2fab.compiler.stored import read_build
from d2fab.design.file import parse_overrides
from d2fab.design.score import ACCURACY
from d2fab.fab.exports import violations
from d2fab.report.chance import guessing, wilson_interval
from d2fab.report.model import BrokenRule, Imported, Measured, Report, Rounding, ScannedPlate
from d2fab.report.presenters import presenter_for
from d2fab.tolerance.monte_carlo import summarise
from d2fab.tolerance.records import ErrorCurve, Stencils
from d2fab.train.record import Validation

EXACT = Rounding(rms=0, max=0)
IMPORTED = Imported(file="masks.npy", kind="phase", phase_error=EXACT, thickness_error=EXACT, phase_offsets=(0, 0))
SCAN = ScannedPlate.model_construct(plate=1, rms_error=2e-5)
RARE_CLASS_MISSED = ((900, 0, 0), (45, 5, 0), (0, 0, 50))
THICK = {"train.model": "thick"}
PAIRS_FIT = {"detectors.size": "1 mm"}


def changed(record, **fields):
    return record.model_copy(update=fields)


def with_files(report, **fields):
    return changed(report, exports={"stl": changed(report.exports["stl"], **fields)})


def with_draws(report, *scores, errors=()):
    nominal = report.exports["stl"].score
    spread = summarise(ACCURACY, scores, nominal, nominal - 0.02)
    return changed(report, tolerance=changed(report.tolerance, **dict(spread), draws=len(scores), errors=errors))


def with_stencils(report, accuracy):
    return with_files(report, stencils=Stencils.model_construct(accuracy=accuracy))


def with_signal(report, **fields):
    return changed(report, signal=changed(report.signal, **fields))


def with_curve(report, first, last, validation):
    scores = tuple(np.linspace(first, last, 400))
    held_out = Validation(images=100, accuracy=validation)
    return changed(
        report, training=changed(report.training, model="thick", steps=400, scores=scores, validation=held_out)
    )


def trained_as_masks(report):
    return changed(report, scores={"thin": 1, "thick": 0.95}, training=changed(report.training, model="thin"))


def fragile(report, key="shift", unit="m", size=5e-5, limit=4.28e-5):
    return with_draws(
        report, 0.9, 0.9, 0.95, errors=(ErrorCurve.model_construct(key=key, unit=unit, size=size, limit=limit),)
    )


@pytest.fixture(scope="module")
def sound(small_build):
    """The small build's report, with figures that leave nothing to be desired but the last 5 points."""
    report = Report.from_json(small_build.report, ACCURACY)
    report = with_files(report, score=0.95, model="thick", stencils=None)
    report = with_signal(with_draws(report, 0.94, 0.95, 0.95), least_source_power=5e-5)
    tolerance = changed(report.tolerance, transformed=None)
    sampling = changed(report.sampling, settled=True)
    report = changed(report, scores={"thin": 0.8, "thick": 0.95}, tolerance=tolerance, sampling=sampling)
    return with_curve(report, 0.95, 0.95, 0.95)


@pytest.fixture(scope="module")
def judge(plan_with):
    def verdict(report, overrides=None, altered=()):
        plan = plan_with(THICK | (overrides or {}))
        return presenter_for(plan.design, plan.geometry).judge(report, altered).verdict

    return verdict


@pytest.mark.parametrize(("correct", "count"), [(0, 7), (4, 4), (945, 1000), (9630, 10_000)])
def test_the_interval_is_scipys_wilson_interval(correct, count):
    expected = binomtest(correct, count).proportion_ci(0.95, "wilson")
    assert wilson_interval(correct / count, count) == pytest.approx(tuple(expected))


def test_a_build_stores_and_says_the_interval_of_its_headline(small_build):
    headline = small_build.report["headline"]
    low, high = binomtest(round(150 * headline["accuracy"]), 150).proportion_ci(0.95, "wilson")
    assert headline["interval"] == pytest.approx([low, high])
    assert f"{low:.1%} to {high:.1%}" in small_build.report["verdict"]["lines"][0]


def test_a_sound_trial_with_its_kit_is_told_only_that_its_model_is_scalar(judge, sound):
    report = with_stencils(with_files(sound, accuracy_without_surrounds=0.5), 0.94)
    verdict = judge(changed(report, test_images=10_000), {"detectors.scheme": "differential"} | PAIRS_FIT)
    assert verdict.lines == (
        "The STL files read 95.00% of 10,000 test images correctly (95% interval: 94.6% to 95.4%), "
        "and 94.00% as stencils.",
        "Make it.",
        "The figure is by a scalar model, which flatters plates like these. check.maxwell finds by how much.",
        "Likely to survive its errors: 100% of 3 simulated stacks reach 93.00%; 5th percentile 94.10%.",
        "With 1 nW of detector noise, the source needs 50 uW or more.",
        "No change is needed.",
    )
    assert (verdict.passed, verdict.make, verdict.change) == (True, True, None)


@pytest.mark.parametrize("redraw", [True, False])
def test_solves_are_offered_only_behind_a_diffuser_that_stays_the_same(judge, sound, redraw):
    surface = {"n": 1.5, "roughness": "0.1 mm", "correlation_length": "3 mm", "redraw": redraw}
    verdict = judge(sound, {"elements": [{"kind": "diffuser", "gap": 0, "at": "1 mm"} | surface]})
    (line,) = [each for each in verdict.lines if "scalar model" in each]
    assert ("check.maxwell" in line) is not redraw


@pytest.mark.parametrize("coherence", ["none", "3 mm"])
def test_solves_are_not_offered_for_light_that_they_are_refused_for(judge, sound, coherence):
    verdict = judge(sound, {"light.coherence": coherence})
    (line,) = [each for each in verdict.lines if "scalar model" in each]
    assert "check.maxwell" not in line
    assert "not coherent" in line


@pytest.mark.parametrize("rules", [0, 1, 2, 12])
def test_everything_at_once_fits_ten_lines_and_hides_no_failure_unsaid(judge, sound, rules):
    report = with_stencils(with_files(sound, without_surrounds=True, accuracy_with_surrounds=1), 0.5)
    report = with_signal(with_draws(report, 0.3, 0.4, 0.4), least_source_power=1)
    report = changed(
        trained_as_masks(report),
        rules=[
            BrokenRule(format="stl", text=f"rule {number} is {'very ' * 60}long", binding=True)
            for number in range(rules)
        ],
        confusion=RARE_CLASS_MISSED,
        kept=(SCAN,),
        measured=Measured(score=0.92, plates=(SCAN,)),
        sampling=changed(report.sampling, settled=False, change=0.1),
        tolerance=changed(report.tolerance, shortcut_errors=(0.1,)),
    )
    required = {"check.required_accuracy": 0.99, "check.required_yield": 0.9, "train.model": "thin"}
    verdict = judge(report, required, altered=[f"stl/stencil_{number}.stl" for number in range(40)])
    assert sum(-(-len(f"  {line}") // 120) for line in verdict.lines) <= 10
    assert (verdict.passed, verdict.lines[1]) == (False, "Do not make it yet.")

    on_page = sum(line.startswith("Failed") for line in verdict.details)
    counts = [line for line in verdict.lines if "report.html has" in line]
    shown = sum(line.startswith("Failed") for line in verdict.lines if line not in counts)
    assert shown + on_page == 4 + rules  # the collapse, the files' score, the measured score, and the yield
    assert f"{on_page} more failure" in counts[0]
    assert sum("long." in line for line in verdict.details) == rules


@pytest.mark.parametrize(
    ("confusion", "is_useful"),
    [
        ([[900, 0], [100, 0]], False),  # 90%, by always naming the commonest class
        ([[792, 108], [12, 88]], True),  # 88%, which is less, but of each class
        ([[7, 3], [3, 7]], False),  # 70% of so few may be luck
        ([[70, 30], [30, 70]], True),
        ([[5300, 4700], [4700, 5300]], False),  # no luck, and no use
        ([[2, 0], [0, 2]], True),
    ],
)
def test_chance_minds_the_classes_shares_and_the_size_of_the_test(confusion, is_useful):
    pictures = np.sum(confusion)
    assert guessing(ACCURACY, confusion, 2, pictures).is_beaten_by(np.trace(confusion) / pictures) == is_useful


@pytest.mark.parametrize(
    ("scores", "passed"), [((0.7, 0.7, 0.7), True), ((0.3, 0.9, 0.9), True), ((0.6, 0.6, 0.95), False)]
)
def test_a_low_yield_fails_only_if_most_stacks_lose_half_of_the_margin(judge, sound, scores, passed):
    verdict = judge(with_draws(sound, *scores))  # half way from 1/3 to 0.95 is 0.64
    assert (verdict.passed, verdict.make) == (passed, False)


CASES = {
    "check.thick": ({"train.model": "thin", "check.thick": False}, lambda r: with_files(r, model="thin"), True),
    "export.stl.surrounds": ({}, lambda r: with_files(r, accuracy_with_surrounds=0.99), True),
    "train.model": ({"train.model": "thin"}, trained_as_masks, "thick"),
    "input.invert": ({}, lambda r: changed(with_files(r, score=0.4), data_warnings=["input.invert: dark"]), True),
    "train.balance": ({}, lambda r: changed(r, confusion=RARE_CLASS_MISSED), True),
    "layers.count": (
        {"check.required_accuracy": 0.99, "detectors.scheme": "differential"} | PAIRS_FIT,
        lambda r: r,
        3,
    ),
    "process.source_power": (
        {},
        lambda r: with_signal(r, source_power=1e-6, accuracy=0.5),
        "150 uW",
    ),
    "train.efficiency": ({}, lambda r: with_signal(r, least_source_power=0.05), 0.2),
    "train.errors": ({"train.errors": False}, fragile, True),
    "process.shift": ({"train.errors": True}, fragile, "21 um"),
    "process.rotation": ({"train.errors": True}, lambda r: fragile(r, "rotation", "rad", 0.002, 0.01), "0.057 deg"),
    "process.index": ({"train.errors": True}, lambda r: fragile(r, "index", "", 0.02, 0.0151), 0.0076),
    "check.curve_draws": ({"train.errors": True}, lambda r: with_draws(r, 0.9), 4),
    "train.stencils": ({"train.stencils": 0.5}, lambda r: with_stencils(r, 0.9), 1),
    "check.draws": ({}, with_draws, 100),
    "check.full_draws": ({}, lambda r: changed(r, tolerance=changed(r.tolerance, shortcut_errors=(0.05,))), 3),
    "train.steps": ({"train.steps": 400}, lambda r: with_curve(r, 0.8, 0.95, 0.95), 800),
    "detectors.scheme": (PAIRS_FIT, lambda r: with_curve(r, 0.8, 1, 0.9), "differential"),  # it overfits
}


@pytest.mark.parametrize("key", CASES)
def test_the_best_change_follows_the_evidence_and_its_command_takes_it(judge, sound, small_build, key):
    overrides, spoil, value = CASES[key]
    verdict = judge(spoil(sound), overrides)
    assert (verdict.change.key, verdict.change.value) == (key, value)
    assert max(map(len, verdict.lines)) <= 118

    command, setting = re.findall("`(.*?)`", verdict.lines[-1])
    flag, text = shlex.split(setting)
    pasted = parse_overrides([text])
    assert (command, flag, pasted) == (verdict.change.command, "--set", {key: value})
    if command == "d2fab build":
        for design in (small_build.path.parent / "small.toml", small_build.path / "design.toml"):
            make_plan(design, overrides | pasted)
    else:
        require_own_keys(read_build(small_build.path, pasted).plan, pasted, command.removeprefix("d2fab "))


def test_detectors_that_the_user_has_placed_or_that_would_not_fit_are_left_alone(judge, sound):
    placed = {"detectors.positions": [["-3 mm", "0 m"], ["0 m", "0 m"], ["3 mm", "0 m"]]} | PAIRS_FIT
    assert judge(sound, placed).change is None
    assert judge(sound, {"detectors.size": "4 mm"}).change is None


def test_the_change_names_the_command_that_made_the_layers(judge, sound):
    thin_masks = changed(sound.without("training"), imported=IMPORTED, scores={"thin": 1, "thick": 0.95})
    assert judge(thin_masks).lines[-1].startswith("Best change: run `d2fab import --adapt`,")
    untrained = {"train.errors": False}
    assert judge(changed(fragile(sound), kept=(SCAN,)), untrained).change.command == "d2fab retrain"
    own_loss = judge(changed(fragile(sound), custom_loss="mine"), untrained)
    assert '`d2fab.build` with `overrides={"train.errors": True}`' in own_loss.lines[-1]
    assert judge(changed(sound, kept=(SCAN,)), PAIRS_FIT).change is None  # made plates fix the geometry


@pytest.mark.parametrize(
    ("fault", "key"),
    [
        ({"process.name": "polyjet", "layers.thickness": ["1 mm", "2 mm"]}, "layers.pitch"),
        ({"process.name": "resin", "export.stl.thinnest_wall": "0.8 mm"}, "layers.substrate"),
        (
            {"process.name": "resin", "process.layer_height": "100 um", "layers.print_layer": "0 m"},
            "layers.print_layer",
        ),
        ({"process.name": "lithography", "export.gds.min_width": "0.5 mm"}, "layers.pitch"),
    ],
)
def test_the_setting_for_a_broken_rule_mends_it(judge, sound, plan_with, small_build, fault, key):
    def mendable(overrides):
        plan = plan_with(overrides)
        broken = violations(plan.design, plan.geometry, small_build.levels)
        return [BrokenRule(**vars(rule)) for rule in broken if rule.binding and rule.setting]

    change = judge(changed(sound, rules=mendable(fault))).change
    assert (change.command, change.key) == ("d2fab build", key)
    assert not mendable(fault | {key: change.value})


def test_a_collapse_exits_1_and_the_verdict_ends_the_output(folder):
    result = run("check", folder, "--set", "process.shift=3 mm")
    verdict = d2fab.load(folder).report["verdict"]
    assert (result.exit_code, verdict["passed"]) == (1, False)
    assert verdict["lines"][2].startswith("Failed: it collapses")
    assert result.stdout.splitlines()[-len(verdict["lines"]) - 1 :] == [
        "Verdict",
        *(f"  {line}" for line in verdict["lines"]),
    ]


def test_chance_for_a_linear_map_is_what_random_matrices_score(repository):
    plan = make_plan(repository / "designs/random_unitary.toml", {"target.ports": 3})
    made = np.random.default_rng(0).standard_normal((20_000, 9, 2)) @ [1, 1j]
    wanted = plan.target.ravel()
    fidelity = abs(made @ wanted.conj()) ** 2 / (np.linalg.norm(made, axis=1) * np.linalg.norm(wanted)) ** 2
    expected = fidelity.mean(), np.percentile(fidelity, 97.5)
    assert plan.design.task.chance_scores(plan.geometry) == pytest.approx(expected, rel=0.03)
