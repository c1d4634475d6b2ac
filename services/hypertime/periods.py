"""The search for periods: add the strongest one in the error, and keep it if held-out days agree."""

from typing import NamedTuple

import numpy as np

from services.arrays import Floats
from services.hypertime.clock import DAY, WEEK
from services.hypertime.history import History
from services.hypertime.rhythm import Rhythm, fit_rhythm, independent_bins, lay_out
from services.hypertime.settings import Values
from services.hypertime.spectrum import NO_LINES, Lines, Spectrum, find_lines, fit_lines, on_calendar

MIN_BINS = 20
# Circles besides the day and the week.
MAX_FREE_CIRCLES = 2


class Structure(NamedTuple):
    """The periods of the circles, their rhythm without the lines, and the lines."""

    periods: list[float]
    rhythm: Rhythm
    lines: Lines


def find_structure(history: History, values: Values, known: list[float]) -> Structure:
    y = history.a
    if len(y) < MIN_BINS or np.ptp(y) == 0:
        return Structure([], fit_rhythm(history, y, ()), NO_LINES)
    free = [period for period in dict.fromkeys(known) if period not in (DAY, WEEK)]
    periods, rhythm = _choose_circles(history, y, values, free)
    spectrum, tried = Spectrum(history), []
    for _ in range(MAX_FREE_CIRCLES + 2):
        residual = y - rhythm.held_out
        frequency = spectrum.strongest(residual, tried)
        if frequency is None:
            break
        tried.append(frequency)
        if on_calendar(frequency, history.span, WEEK in periods) and DAY in periods:
            continue
        free = [period for period in periods if period not in (DAY, WEEK)]
        if any(abs(frequency - round(frequency * p) / p) * history.span < 0.5 for p in free):
            continue
        period = _fundamental(history, residual, frequency)
        if values == "continuous" and _is_sinusoid(history, residual, period):
            return _with_lines(spectrum, values, periods, rhythm)
        more, trial = _choose_circles(history, y, values, [*free, period])
        if period in more:
            periods, rhythm = more, trial
    return Structure(periods, rhythm, NO_LINES)


def _choose_circles(
    history: History, y: Floats, values: Values, free: list[float]
) -> tuple[list[float], Rhythm]:
    """Try the free periods in turn, then the day and the week."""
    periods: list[float] = []
    best = fit_rhythm(history, y, ())
    for period in (*free, DAY, WEEK):
        full = period in free and len(periods) == MAX_FREE_CIRCLES
        if full or history.span < (6 * DAY if period == WEEK else 1.5 * period):
            continue
        trial = fit_rhythm(history, y, lay_out(history, [*periods, period]))
        if _is_better(history, y, trial, best):
            periods, best = [*periods, period], trial
    return periods, best


def _is_better(history: History, y: Floats, trial: Rhythm, best: Rhythm) -> bool:
    gain = 1 - trial.error / (best.error + 1e-300)
    evidence = gain * independent_bins(history, y - trial.held_out)
    return gain > 0.003 and evidence > 5


def _harmonics(history: History, y: Floats, frequency: float, count: int) -> Floats:
    """The complex amplitudes of y at the first multiples of a frequency."""
    turn = np.exp(-2j * np.pi * frequency * (history.t - history.t.mean()))
    term, amplitudes = history.rows * (y - history.mean(y)) / history.rows.sum(), []
    for _ in range(count):
        term = term * turn
        amplitudes.append(term.sum())
    return np.array(amplitudes)


def _fundamental(history: History, residual: Floats, frequency: float) -> float:
    """The period of the cycle behind a peak, tuned on its harmonics too, where its sharp edges show."""

    def power(f: float, count: int) -> Floats:
        return np.abs(_harmonics(history, residual, f, count)) ** 2

    # Short pulses make all their harmonics about as strong, so the highest peak may be any of them.
    peak = power(frequency, 1)[0]
    divisors = [k for k in range(2, 7) if frequency / k * history.span > 3]
    frequency /= max((k for k in divisors if power(frequency / k, k).min() > 0.4 * peak), default=1)
    for width in (0.06, 0.02):
        step = width / history.span
        before, at, after = (power(frequency + side * step, 6).sum() for side in (-1, 0, 1))
        if before + after < 2 * at:
            frequency += step * np.clip((before - after) / (2 * (before - 2 * at + after)), -2, 2)
    return float(1 / frequency)


def _is_sinusoid(history: History, residual: Floats, period: float) -> bool:
    power = np.abs(_harmonics(history, residual, 1 / period, 4)) ** 2
    noise = history.mean(residual**2) * (history.rows @ history.rows) / history.rows.sum() ** 2
    return bool(power[1:].sum() < 0.05 * power[0] + 10 * noise)


def _with_lines(spectrum: Spectrum, values: Values, periods: list[float], rhythm: Rhythm) -> Structure:
    """Take out sinusoids, as of a tide, and choose the circles again on what is left."""
    history = spectrum.history
    y = history.a
    # A daily circle would swallow part of any line near its harmonics, so the stronger of the two goes first.
    on_its_own = fit_lines(history, y, find_lines(spectrum, y)[:1])
    circles_first = rhythm.error < history.mean((y - history.mean(y) - on_its_own.at(history.t)) ** 2)
    target = y - rhythm.held_out if circles_first else y
    found = fit_lines(history, target, find_lines(spectrum, target))
    keep = [not (circles_first and on_calendar(1 / p, history.span, WEEK in periods)) for p in found.period]
    lines = Lines(*(column[np.array(keep, bool)] for column in found))
    free = [period for period in periods if period not in (DAY, WEEK)]
    return Structure(*_choose_circles(history, y - lines.at(history.t), values, free), lines)
