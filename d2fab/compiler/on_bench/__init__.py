"""A finished build, as the commands of the bench need it. There is one class for each family of tasks."""

from d2fab.compiler.on_bench.base import OnBench
from d2fab.compiler.on_bench.classifier import ClassifierOnBench
from d2fab.compiler.on_bench.targets import ImagerOnBench, InputsOnBench
from d2fab.compiler.stored import Stored
from d2fab.design.machine import Machine
from d2fab.tasks.classifier import Classifier
from d2fab.tasks.fixed_inputs import FixedInputTask
from d2fab.tasks.image import Image

_FAMILIES: dict[type, type[OnBench]] = {
    Classifier: ClassifierOnBench,
    FixedInputTask: InputsOnBench,
    Image: ImagerOnBench,
}


def on_bench(stored: Stored, machine: Machine) -> OnBench:
    """Return a build as the class of its task's family."""
    family = next(_FAMILIES[base] for base in type(stored.plan.design.task).__mro__ if base in _FAMILIES)
    return family(stored, machine)
