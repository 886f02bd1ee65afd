"""Take phase masks that another tool has trained, and find out what they will do as real plates.

Run it with `python examples/import_masks.py`. The builds go to exports/imported and exports/adapted.
"""

from pathlib import Path
from typing import Any

import numpy as np

import d2fab

# The design must describe the optics that the masks were trained for.
DESIGN = {
    "name": "imported",
    "light": {"wavelength": "0.75 mm"},
    "material": {"n": 1.7227, "kappa": 0.031},
    "layers": {"count": 3, "pixels": 48, "pitch": "0.4 mm", "spacing": "12 mm", "thickness": ["0.5 mm", "auto"]},
    "input": {"dataset": "mnist-5k", "size": "14 mm"},
    "process": {"name": "resin"},
    "export": {"stl": {}},
    "check": {"draws": 20, "curve_draws": 0},
}


def main(tables: dict[str, Any] = DESIGN, steps: int = 200) -> d2fab.Build:
    """Import the masks, print what the two plate models give, and adapt the masks to real plates."""
    masks = Path("exports", "masks.npy")
    masks.parent.mkdir(exist_ok=True)
    np.save(masks, masks_of_another_tool(tables, steps))

    result = d2fab.import_layers(tables, phase=masks)  # rounds them, writes the files, and checks those
    accuracy = result.report["accuracy"]
    print(f"As thin masks they score {accuracy['thin']:.1%}, and as real plates {accuracy['thick']:.1%}.")

    adapted = d2fab.import_layers(tables, "exports/adapted", phase=masks, adapt=True, overrides={"train.steps": steps})
    print(f"After a short training, the plates score {adapted.report['accuracy']['thick']:.1%}.")
    return result


def masks_of_another_tool(tables: dict[str, Any], steps: int) -> np.ndarray:
    """Stand in for the other tool: return phases [layer, row, col] in radians, trained as thin masks."""
    thin = {**tables, "train": {"model": "thin", "steps": steps}, "check": {"thick": False, "draws": 0}}
    trained = d2fab.build(thin, "exports/other_tool", progress=False)
    wavenumber = 2 * np.pi / trained.design.light.wavelength
    return wavenumber * (tables["material"]["n"] - 1) * trained.thickness


if __name__ == "__main__":
    main()
