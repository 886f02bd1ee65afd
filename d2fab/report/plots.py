"""The page's pictures, as PNG bytes."""

import io

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import NDArray

from d2fab.design.geometry import Geometry
from d2fab.design.units import short_length
from d2fab.report.verdict import Report

_MAPS_PER_ROW = 5


def thickness_maps(geometry: Geometry, levels: NDArray[np.uint8]) -> bytes:
    plate, cols = geometry.plate, min(len(levels), _MAPS_PER_ROW)
    rows = -(-len(levels) // cols)
    figure = Figure((2.2 * cols + 1, 2.4 * rows), layout="compressed")
    panels = figure.subplots(rows, cols, squeeze=False).ravel()
    for panel in panels:
        panel.set_axis_off()
    for number, (panel, pattern) in enumerate(zip(panels, levels, strict=False), start=1):
        image = panel.imshow(pattern, vmin=0, vmax=plate.top_level)
        panel.set_title(f"plate {number}", fontsize=10)
    bar = figure.colorbar(image, ax=panels.tolist())
    bar.set_ticks([0, plate.top_level], labels=[short_length(plate.bottom), short_length(plate.top)])
    return _png(figure)


def curves(report: Report) -> bytes:
    figure = Figure((11, 3), layout="constrained")
    learning, draws = figure.subplots(1, 2)
    accuracy, tolerance = report["training"]["batch_accuracy"], report["tolerance"]
    learning.plot(range(1, len(accuracy) + 1), accuracy, linewidth=1)
    learning.set(title="Training", xlabel="step", ylabel="accuracy on the step's batch", ylim=(0, 1))
    learning.yaxis.set_major_formatter(PercentFormatter(1))
    learning.grid(alpha=0.3)
    draws.hist(tolerance["accuracies"], bins=15)
    draws.axvline(report["accuracy"]["thin"], color="black", label="no errors")
    draws.axvline(tolerance["required_accuracy"], color="firebrick", linestyle="--", label="required")
    draws.set(title="Stacks with workshop errors", xlabel="test accuracy", ylabel="stacks")
    draws.xaxis.set_major_formatter(PercentFormatter(1, decimals=1))
    draws.yaxis.set_major_locator(MaxNLocator(integer=True))
    draws.legend()
    draws.set_visible(bool(tolerance["draws"]))
    return _png(figure)


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130)
    return buffer.getvalue()
