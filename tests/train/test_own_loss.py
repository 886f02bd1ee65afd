import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from d2fab.errors import InputError, Untrainable
from d2fab.runtime.progress import Progress
from d2fab.train import basis_images
from d2fab.train.classification import Classification
from d2fab.train.loop import Run, train
from d2fab.train.own_loss import OwnLoss

QUIET = Progress(False)
QUICK = {"train.model": "thin", "train.steps": 3, "train.modes": 3}


def objective_of(plan, loss):
    return Classification(plan.load_dataset().train, loss and OwnLoss(loss))


def last_gradient(plan, loss):
    run = Run(plan.design, plan.geometry, objective_of(plan, loss))
    return run.gradient(run.choose_method(QUIET), 0, 1.0)


def share_missed(powers, labels):
    """A quotient of sums over the batch, which no sum over its parts gives."""
    return 1 - powers[range(len(labels)), labels].sum() / powers.sum()


@pytest.mark.parametrize("errors", [False, True])
@pytest.mark.parametrize("model", ["thin", "thick"])
@pytest.mark.parametrize(("method", "batch"), [("images", 20), ("modes", 250)])
def test_the_cross_entropy_written_by_hand_gives_the_built_in_gradient_in_one_call(
    plan_with, monkeypatch, method, batch, model, errors
):
    monkeypatch.setattr(basis_images, "objects_per_product", lambda forms: 100)
    settings = {"method": method, "batch": batch, "modes": 6, "model": model, "errors": errors, "efficiency": 0}
    plan = plan_with({"train": settings, "process.detector_noise": "0 W"})
    is_mild = (method, model) == ("modes", "thick")
    shapes = []

    def by_hand(powers, labels):
        shapes.append((powers.shape, labels.shape))
        sharpness = 13 if errors and not is_mild else 22
        return cross_entropy(sharpness * powers / powers.amax(1, keepdim=True), labels)

    own, own_figures = last_gradient(plan, by_hand)
    built_in, figures = last_gradient(plan, None)
    assert shapes == [((batch, 3), (batch,))]
    assert (own - built_in).norm() < 1e-4 * built_in.norm()
    assert own_figures == pytest.approx(figures, rel=1e-5)


def test_a_loss_of_the_whole_batch_trains_and_neither_reads_nor_writes_a_checkpoint(plan_with, tmp_path):
    plan = plan_with({"train.model": "thin", "train.modes": 12})
    path = tmp_path / "state.npz"
    usual = train(plan.design, plan.geometry, objective_of(plan, None), path, QUIET)
    stored = path.read_bytes()
    own = train(plan.design, plan.geometry, objective_of(plan, share_missed), path, QUIET)
    assert own.record.loss[-1] < own.record.loss[0] / 2
    assert not np.array_equal(own.levels, usual.levels)
    assert path.read_bytes() == stored
    assert train(plan.design, plan.geometry, objective_of(plan, None), None, QUIET).record == usual.record


def test_smoothness_still_adds(plan_with):
    plain, _ = last_gradient(plan_with(QUICK | {"train.smoothness": 0}), share_missed)
    smooth, _ = last_gradient(plan_with(QUICK | {"train.smoothness": 50}), share_missed)
    assert (smooth - plain).norm() > 0.1 * plain.norm()


@pytest.mark.parametrize(
    ("loss", "said"),
    [
        ("mse", "must be a function"),
        (lambda powers, labels: powers.sum().item(), "not a float"),
        (lambda powers, labels: powers.sum(1), "not a tensor of shape"),
        (lambda powers, labels: 1j * powers.sum(), "real number"),
        (lambda powers, labels: (powers.argmax(1) != labels).float().mean(), "no gradient"),
        (lambda powers, labels: torch.ones((), requires_grad=True), "no gradient"),
        (lambda powers, labels: powers.round().sum(), "gradient of 0 at every step"),
        (lambda powers, labels: (-powers).log().sum(), "returned nan"),
        (lambda powers, labels: (powers - powers.detach()).sqrt().sum(), "gradient that is not finite"),
    ],
)
def test_an_unusable_loss_is_blamed(plan_with, loss, said):
    plan = plan_with(QUICK)
    with pytest.raises(InputError, match=f"^loss: .*{said}"):
        train(plan.design, plan.geometry, objective_of(plan, loss), None, QUIET)


def test_a_sound_loss_is_not_blamed_for_darkness(plan_with):
    plan = plan_with(QUICK | {"layers.spacing": "1400 m", "layers.count": 6})
    with pytest.raises(Untrainable) as refusal:
        train(plan.design, plan.geometry, objective_of(plan, share_missed), None, QUIET)
    assert refusal.value.key == "layers.spacing"
