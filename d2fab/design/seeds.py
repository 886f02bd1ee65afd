"""Every random choice of a build, from its one seed."""

from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    """The uses of random numbers. Results depend on these values: add to them, and never renumber."""

    SPLIT = 0
    BASIS_IMAGES = 1
    POOL = 2
    STEP = 3
    POSES = 4
    PROCESS_ERRORS = 5
    START = 6
    TRAINING_ERRORS = 7
    CURVES = 8
    DETECTOR_NOISE = 9
    ORDER = 10
    PINHOLES = 11
    WEIGHTS = 12
    TARGET = 13
    BENCH = 14
    DIFFUSER = 15
    HEAD = 16


def generator(seed: int, stream: Stream, index: int = 0) -> np.random.Generator:
    """Return the generator of one step or draw. Each has its own, so a resumed run needs no random state."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, index)))
