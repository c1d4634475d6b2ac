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
from services.hypertime.warp import Circle, Torus, locate
from services.presence.watch import BIN

LEVEL=1
FREE=1
# No hour is taken to be quieter than this share of the flow's mean.
QUIETEST = 0.002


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

    periods, torus = _circles(history)
    rhythm = fit_rhythm(history, history.a, torus)
    floor = 0.5 / hours.sum() + QUIETEST * history.mean(history.a)
    table = np.maximum(rhythm.table, floor)
    usual = table[locate(MANY, torus, history.t, history.local)[0]]
    # Smoothing and the floor both shift the total.
    scale = max(history.mean(history.a), floor) / history.mean(usual)
    if LEVEL: scale *= fit_level(history, history.a, scale * usual, "count").factor(history.t[-1:] + WEEK / 2)[0]
    held_out = np.zeros(len(t))
    held_out[used] = np.maximum(rhythm.held_out, floor)
    return Rate(periods, torus, scale * table, held_out)


def _circles(history: History) -> tuple[list[float], Torus]:
    """People keep to the day and the week, so those need no proof. Any other cycle does."""
    found = find_structure(history, "count", []).periods if FREE else []
    if any(period not in (DAY, WEEK) for period in found):
        return found, lay_out(history, found)
    periods = [DAY, WEEK] if history.span > 2 * DAY else [DAY]
    return periods, (Circle(periods[-1], round(periods[-1] / BIN), BIN / 2, True),)
