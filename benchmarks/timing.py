"""The ways to time a call."""

import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np

T = TypeVar("T")
Clock = Callable[[], float]


def timed(work: Callable[[], T], clock: Clock = time.perf_counter) -> tuple[float, T]:
    """The time of one call, and its result."""
    start = clock()
    result = work()
    return clock() - start, result


def best_of(repeats: int, *jobs: Callable[[], object], clock: Clock = time.process_time) -> list[float]:
    """Each job's shortest time. They take turns, so that a busy spell slows them alike."""
    return np.min([[timed(job, clock)[0] for job in jobs] for _ in range(repeats)], axis=0).tolist()


def mean_time(work: Callable[[], object], seconds: float = 0.2, clock: Clock = time.process_time) -> float:
    """The mean time of a call after the first, or of the first if that is long."""
    laps, deadline = [clock()], time.perf_counter() + seconds
    while time.perf_counter() < deadline or (len(laps) < 3 and laps[-1] - laps[0] < 3):
        work()
        laps.append(clock())
    return float(np.mean(np.diff(laps)[1:] if len(laps) > 2 else np.diff(laps)))
