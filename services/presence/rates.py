"""A flow's detections per hour at any time, by the count model of `services.hypertime`."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from services.arrays import Floats
from services.hypertime.clock import DAY, WEEK, Clock
from services.hypertime.elementwise import MANY
from services.hypertime.history import History
from services.hypertime.level import fit_level
from services.hypertime.periods import find_structure
from services.hypertime.rhythm import fit_rhythm, lay_out
from services.hypertime.warp import Circle,Torus, locate
from services.presence.watch import BIN

CLUSTERS=()
MODE=0
CELLS=96
REC=1
LEVEL=0
class Rate(NamedTuple):
    """Attributes:
    table: (cells,) detections per hour on the torus.
    held_out: (bins,) each bin's rate as predicted from other days.
    """

    periods: list[float]
    torus: Torus
    table: Floats
    held_out: Floats


def fit_rate(t: Floats, count: Floats, hours: Floats, clock: Clock) -> Rate:
    """From (bins,) detections, and the hours for which the flow as a whole was in view."""
    used = hours > 1e-6 * hours.max()
    history = History.of(t[used], count[used] / hours[used], clock, BIN)
    share = hours[used] / hours[used].mean()
    history = replace(history, rows=share, weight=history.weight * share)
    periods = [DAY, WEEK] if history.span > 6*DAY else [DAY]
    if MODE:
        periods = find_structure(history, "count", []).periods or [DAY]
    torus=(Circle(periods[-1], CELLS*(7 if WEEK in periods else 1), 450.0, True),)
    history=replace(history,weight=share*(history.weight/share)**REC)
    rhythm = fit_rhythm(history, history.a, torus, CLUSTERS)
    floor = 0.5 / hours.sum() + 0.002 * history.mean(history.a)
    table = np.maximum(rhythm.table, floor)
    cell, _ = locate(MANY, rhythm.torus, history.t, history.local)
    table *= max(history.mean(history.a), floor) / history.mean(table[cell])
    held_out = np.zeros(len(t))
    held_out[used] = np.maximum(rhythm.held_out, floor)
    return Rate(periods, rhythm.torus, table, held_out)
