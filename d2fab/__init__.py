"""A compiler for diffractive optical neural networks.

The names listed here, those of `d2fab.optics`, and the objects that they return are the public interface. Other
submodules are internal.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from d2fab.errors import InputError

if TYPE_CHECKING:
    from d2fab.api import Build, build, close_loop, import_layers, load
    from d2fab.compiler.network import Network
    from d2fab.compiler.prediction import FormedImage, Prediction
    from d2fab.compiler.simulated_bench import SimulatedBench
    from d2fab.design.schema import Design
    from d2fab.report.answers import ObjectFrames

__version__ = "0.1.0"
__all__ = [
    "Build",
    "Design",
    "FormedImage",
    "InputError",
    "Network",
    "ObjectFrames",
    "Prediction",
    "SimulatedBench",
    "build",
    "close_loop",
    "import_layers",
    "load",
]

_PLACES = {
    "Build": "d2fab.api:Build",
    "Design": "d2fab.design.schema:Design",
    "FormedImage": "d2fab.compiler.prediction:FormedImage",
    "Network": "d2fab.compiler.network:Network",
    "ObjectFrames": "d2fab.report.answers:ObjectFrames",
    "Prediction": "d2fab.compiler.prediction:Prediction",
    "SimulatedBench": "d2fab.compiler.simulated_bench:SimulatedBench",
    "build": "d2fab.api:build",
    "close_loop": "d2fab.api:close_loop",
    "import_layers": "d2fab.api:import_layers",
    "load": "d2fab.api:load",
    "optics": "d2fab.optics",
}


def __getattr__(name: str) -> object:
    """Import a public name on its first use, so that the command line starts quickly."""
    if name in _PLACES:
        return resolve_name(_PLACES[name])
    raise AttributeError(f"module 'd2fab' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
