"""The commands that write a build folder. Each is a sequence of stages, which ends by publishing them."""

from d2fab.compiler.commands.building import build, build_on, build_with_levels, build_with_loss
from d2fab.compiler.commands.checking import check, process_from_coupon
from d2fab.compiler.commands.exporting import export
from d2fab.compiler.commands.importing import ImportOptions, import_layers
from d2fab.compiler.commands.retraining import retrain

__all__ = [
    "ImportOptions",
    "build",
    "build_on",
    "build_with_levels",
    "build_with_loss",
    "check",
    "export",
    "import_layers",
    "process_from_coupon",
    "retrain",
]
