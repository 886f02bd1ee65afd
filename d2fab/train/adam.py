"""Adam, as a function of its state, so that a step that is interrupted leaves the last state whole."""

from dataclasses import dataclass

from torch import Tensor

from d2fab.train.recipe import Recipe


@dataclass(frozen=True)
class Adam:
    parameter: Tensor
    first_moment: Tensor
    second_moment: Tensor

    def stepped(self, gradient: Tensor, rate: float, number: int, recipe: Recipe) -> "Adam":
        """After step `number`, counted from 1."""
        quick, slow = recipe.betas
        if recipe.looks_ahead:
            gradient = gradient / (gradient.norm() + recipe.epsilon)
        first = self.first_moment.lerp(gradient, 1 - quick)
        second = self.second_moment.lerp(gradient.square(), 1 - slow)
        heading = first.lerp(gradient, 1 - quick) if recipe.looks_ahead else first
        spread = (second / (1 - slow**number)).sqrt_().add_(recipe.epsilon)
        stride = rate / (1 - quick ** (number + recipe.looks_ahead))
        return Adam(self.parameter.addcdiv(heading, spread, value=-stride), first, second)
