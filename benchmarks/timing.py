"""Timing rivals side by side."""

import time
from collections.abc import Callable

import numpy as np


def best_of(
    repeats: int, *jobs: Callable[[], object], clock: Callable[[], float] = time.process_time
) -> list[float]:
    """Each job's shortest time. They take turns, so that a busy spell slows them alike."""
    seconds = np.empty((repeats, len(jobs)))
    for repeat, job in np.ndindex(seconds.shape):
        start = clock()
        jobs[job]()
        seconds[repeat, job] = clock() - start
    return seconds.min(axis=0).tolist()
