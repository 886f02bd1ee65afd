"""One step of Adam (Kingma and Ba, 2015), by the functional form in `torch.optim`.

The optimiser classes are not used, because the first one that is made imports `torch._dynamo`, which adds more than
two seconds to a build. torch's schedules need such an object, so `Recipe.rate` gives the learning rate itself.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.optim.adam import adam

from d2fab.train.recipe import Recipe

_Betas = tuple[float, float]

_LEAST_NORM = 1e-12
_FAINTEST_SQUARE = 1e-6  # of a singular value, as a share of all: below it, a pattern is rounding


@dataclass(frozen=True)
class AdamState:
    """The parameter, with the running means of its gradient and of the gradient's square."""

    parameter: Tensor
    first_moment: Tensor
    second_moment: Tensor


def adam_step(state: AdamState, gradient: Tensor, rate: float, number: int, recipe: Recipe) -> AdamState:
    """Return the state after step `number`, counted from 1. The old state stays whole, for an interrupted run."""
    take_step = _step_ahead if recipe.looks_ahead else plain_step
    moved = take_step(state, gradient, rate, number, recipe.betas, recipe.epsilon)
    if recipe.evenness == 1:
        return moved
    return replace(moved, parameter=state.parameter + evened(moved.parameter - state.parameter, recipe.evenness))


def evened(steps: Tensor, power: float) -> Tensor:
    """Return each layer's step [layers, rows, cols] as long as it was, but with its singular values to this `power`.

    A few broad patterns make up most of a gradient, and limit the learning rate. This lets the finer ones learn sooner,
    as Muon does for the matrices of a digital network (Jordan et al., 2024).
    """
    if steps.shape[1] > steps.shape[2]:
        return evened(steps.mT, power).mT
    tiny = torch.finfo(steps.dtype).tiny
    lengths = steps.norm(dim=(1, 2), keepdim=True)
    units = steps / lengths.clamp_min(tiny)
    squares, patterns = torch.linalg.eigh(units @ units.mT)
    factors = squares.clamp_min(_FAINTEST_SQUARE) ** ((power - 1) / 2)
    even = (patterns * factors[:, None]) @ (patterns.mT @ units)
    return even * (lengths / even.norm(dim=(1, 2), keepdim=True).clamp_min(tiny))


def _step_ahead(
    state: AdamState, gradient: Tensor, rate: float, number: int, betas: _Betas, epsilon: float
) -> AdamState:
    # Nesterov's momentum is a plain step from the mean as it will be one step later. torch's NAdam corrects the bias
    # of its two terms apart, so that its first steps are up to 44% longer than those that the recipes are tuned for.
    decay = betas[0]
    direction = gradient / (gradient.norm() + _LEAST_NORM)
    first_moment = state.first_moment.lerp(direction, 1 - decay)
    later_bias = (1 - decay**number) / (1 - decay ** (number + 1))
    ahead = AdamState(state.parameter, first_moment, state.second_moment)
    moved = plain_step(ahead, direction, rate * later_bias, number, betas, epsilon)
    return AdamState(moved.parameter, first_moment, moved.second_moment)


def plain_step(
    state: AdamState, gradient: Tensor, rate: float, number: int, betas: _Betas, epsilon: float = 1e-8
) -> AdamState:
    """Return the state after step `number` of Adam as it was published."""
    moved = AdamState(state.parameter.clone(), state.first_moment.clone(), state.second_moment.clone())
    adam(
        params=[moved.parameter],
        grads=[gradient],
        exp_avgs=[moved.first_moment],
        exp_avg_sqs=[moved.second_moment],
        max_exp_avg_sqs=[],
        state_steps=[torch.tensor(number - 1.0)],
        lr=rate,
        beta1=betas[0],
        beta2=betas[1],
        eps=epsilon,
        weight_decay=0,
        amsgrad=False,
        maximize=False,
    )
    return moved
