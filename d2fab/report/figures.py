"""The further figures of a task that shapes light, in words. A key that ends in "_db" is in decibels."""

from collections.abc import Mapping

from d2fab.report.tables import percentage

_WORDS = {"mode_dependent_loss": "mode-dependent loss"}


def figure_name(key: str) -> str:
    """Return what the report calls the figure of this key."""
    stem = key.removesuffix("_db")
    return _WORDS.get(stem, stem.replace("_", " "))


def figure_text(key: str, value: float) -> str:
    """Write a figure with its unit."""
    if key.endswith("_db"):
        return f"{value:z.2f} dB"
    return percentage(value) if key == "efficiency" else f"{value:.2%}"


def listed_figures(figures: Mapping[str, float]) -> str:
    """Write figures as "efficiency 91%, uniformity 99.00%"."""
    return ", ".join(f"{figure_name(key)} {figure_text(key, value)}" for key, value in figures.items())
