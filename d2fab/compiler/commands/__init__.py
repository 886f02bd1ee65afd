"""The commands that write files. One that changes a build is a sequence of stages, which ends by publishing them."""

from d2fab.compiler.commands.building import build, build_on, build_with_levels, build_with_loss
from d2fab.compiler.commands.calibrating import calibrate, forget_bench
from d2fab.compiler.commands.checking import check, process_from_coupon
from d2fab.compiler.commands.comparing import compare
from d2fab.compiler.commands.exporting import export
from d2fab.compiler.commands.framing import write_object_frames
from d2fab.compiler.commands.importing import ImportOptions, import_layers
from d2fab.compiler.commands.retraining import retrain
from d2fab.compiler.commands.retraining_for_bench import retrain_for_bench

__all__ = [
    "ImportOptions",
    "build",
    "build_on",
    "build_with_levels",
    "build_with_loss",
    "calibrate",
    "check",
    "compare",
    "export",
    "forget_bench",
    "import_layers",
    "process_from_coupon",
    "retrain",
    "retrain_for_bench",
    "write_object_frames",
]
