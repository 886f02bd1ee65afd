"""The smallest builds of each task that still work."""

import numpy as np
import pytest
from helpers import bars

import d2fab

_LAYERS = {"count": 2, "pixels": [30, 34], "pitch": "0.6 mm", "spacing": "12 mm", "thickness": ["0.5 mm", "auto"]}
_PLATES = {
    "light": {"wavelength": "1 mm"},
    "material": {"n": 1.5},
    "layers": _LAYERS,
    "train": {"steps": 40, "model": "thin", "errors": False},
    "check": {"draws": 0, "curve_draws": 0, "thick": False},
    "export": {"gds": {}},
}
_BEAM = _PLATES | {"light": {"wavelength": "1 mm", "waist": "5 mm"}}
_OF_PICTURES = _PLATES | {"input": {"dataset": "bars.npz", "size": "12 mm"}}
_DIFFUSER = {"kind": "diffuser", "gap": 0, "at": "4 mm", "n": 1.5, "roughness": "0.1 mm", "correlation_length": "4 mm"}
DESIGNS = {
    "spots": _BEAM | {"target": {"spots": {"count": [2, 3], "spacing": "5 mm"}, "spot_size": "2.4 mm"}},
    "far picture": _BEAM
    | {
        "layers": _LAYERS | {"spacing": ["0 mm", "12 mm", "far"]},
        "target": {"picture": "test-card", "size": "50 deg"},
    },
    "map": _PLATES
    | {"input": {"size": "13 mm"}, "detectors": {"size": "1.2 mm"}, "target": {"matrix": "random-unitary", "ports": 9}},
    "imager": _OF_PICTURES | {"target": {"image": True}, "elements": [_DIFFUSER]},
    "hybrid": _OF_PICTURES
    | {
        "detectors": {"scheme": "camera", "pixels": [4, 5], "size": "15 mm"},
        "train": _PLATES["train"] | {"steps": 10, "stencils": 0, "modes": 20},
    },
}


def build_tiny(name, folder):
    """Build one of the `DESIGNS` within a folder."""
    design = DESIGNS[name]
    if "dataset" in design.get("input", ()):
        (x_train, y_train), (x_test, y_test) = bars(90, 0), bars(30, 1)
        np.savez(folder / "bars.npz", x_train=x_train, y_train=y_train, x_test=x_test, y_test=y_test)
        design = design | {"input": design["input"] | {"dataset": str(folder / "bars.npz")}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("D2FAB_KERNELS", "off")
        patch.setattr("d2fab.train.head._FITTING_STEPS", 100)
        return d2fab.build(design, folder / "build", progress=False)
