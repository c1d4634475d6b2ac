"""The search for periods: add the strongest one in the error, and keep it if held-out days agree."""

from typing import NamedTuple

import numpy as np

from services.arrays import Floats
from services.hypertime.cells import lay_out
from services.hypertime.clock import DAY, WEEK
from services.hypertime.history import History
from services.hypertime.level import fit_level
from services.hypertime.rhythm import Rhythm, fit_rhythm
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
    residual = _residual(history, values, rhythm)
    for _ in range(MAX_FREE_CIRCLES + 2):
        frequency = spectrum.strongest(residual, tried)
        if frequency is None:
            break
        tried.append(frequency)
        if _is_harmonic(frequency, history.span, periods) or not _keeps_time(history, residual, frequency):
            continue
        # A week has so many harmonics that it takes up part of any cycle, which would bend the estimate.
        simpler = fit_rhythm(history, y, lay_out(history, [period for period in periods if period != WEEK]))
        period = _fundamental(history, y - simpler.held_out, frequency)
        if values == "continuous" and _is_sinusoid(history, residual, period):
            return _with_lines(spectrum, values, periods, rhythm)
        more, trial = _choose_circles(history, y, values, [*_free(periods), period])
        if period in more and _is_better(
            history, y, *(fit_rhythm(history, y, r.torus) for r in (trial, rhythm))
        ):
            periods, rhythm, residual = more, trial, _residual(history, values, trial)
    return Structure(periods, rhythm, NO_LINES)


def _free(periods: list[float]) -> list[float]:
    return [period for period in periods if period not in (DAY, WEEK)]


def _residual(history: History, values: Values, rhythm: Rhythm) -> Floats:
    """What the rhythm misses, apart from the swelling and fading of its swing, which would look like periods."""
    level = fit_level(history, history.a, rhythm.held_out, values)
    centre = history.mean(rhythm.held_out)
    return history.a - centre - (rhythm.held_out - centre) * level.factor(history.t)


def _is_harmonic(frequency: float, span: float, periods: list[float]) -> bool:
    """Whether a circle in use could have explained this frequency, as near as the span can tell."""
    return any(
        1 <= round(frequency * period) <= (28 if period == WEEK else 24)
        and abs(frequency - round(frequency * period) / period) * span < (0.3 if period == WEEK else 1.0)
        for period in periods
    )


def _keeps_time(history: History, residual: Floats, frequency: float) -> bool:
    """Whether the cycle, as the first two thirds of the bins show it, goes on in step through the rest."""
    t, weighted = history.t - history.t[0], history.rows * (residual - history.mean(residual))
    old, new = slice(0, len(t) * 2 // 3), slice(len(t) * 2 // 3, None)
    turn = np.exp(-2j * np.pi * t * (frequency - 0.6 / history.span))
    step, pairs = np.exp(-2j * np.pi * t * 0.1 / history.span), []
    for _ in range(13):
        pairs.append([weighted[part] @ turn[part] / history.rows[part].sum() for part in (old, new)])
        turn = turn * step
    before, after = max(pairs, key=lambda pair: abs(pair[0]))
    return bool(abs(after - before) < 0.8 * abs(after))


def _choose_circles(
    history: History, y: Floats, values: Values, free: list[float]
) -> tuple[list[float], Rhythm]:
    """Try the free periods in turn, then the day and the week."""
    periods: list[float] = []
    y = _without_trend(history, y, max([WEEK, *free]))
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
    """Whether the held-out error falls by more than a few lucky hours or days would make it."""
    w, change, residual = history.weight, trial.held_out - best.held_out, y - trial.held_out
    gain = (best.error - trial.error) * w.sum()
    # The noise along the change, from its sums over ever longer spells, within which misses may agree.
    pull = w * change * residual
    spells = (np.arange(len(w)), history.spells, history.block, history.block // 3)
    noise = max(np.sum(np.bincount(spell, pull) ** 2) for spell in spells) / (w @ change**2 + 1e-300)
    share, chance = 1 - trial.error / (best.error + 1e-300), pull @ pull / (w @ change**2 + 1e-300)
    # A few days cannot make a gain sure. They are enough when it is large, and far beyond that of chance.
    needed = 1.5 if share > 0.15 and gain > 20 * chance else 5
    return bool(gain > needed * noise and share > (0.01 if best.torus else 0.002))


def _without_trend(history: History, y: Floats, longest: float) -> Floats:
    """Take out the mean over whole turns around each bin, so that drift does not drown the rhythm."""
    window = longest * np.ceil(30 * history.span / len(y) / longest)
    if history.span < 2 * window:
        return y
    start = np.clip(history.t - window / 2, history.t[0], history.t[-1] - window)
    first, last = np.searchsorted(history.t, start), np.searchsorted(history.t, start + window, side="right")
    rows, total = (np.append(0, np.cumsum(x)) for x in (history.rows, history.rows * (y - y.mean())))
    trend = (total[last] - total[first]) / np.maximum(rows[last] - rows[first], 1)
    # A window with few rows says little about the trend.
    trend *= (last - first) / (last - first + 3)
    return y - trend + history.mean(trend)


def _harmonics(history: History, y: Floats, frequencies: Floats, count: int) -> Floats:
    """The (frequencies, count) powers of y at the first multiples of evenly spaced frequencies."""
    t = history.t - history.t[0]
    weighted = (history.rows * (y - history.mean(y)) / history.rows.sum()).astype(complex)
    turn = np.exp(-2j * np.pi * frequencies[0] * t)
    step = np.exp(-2j * np.pi * np.diff(frequencies[:2]).sum() * t)
    power = np.empty((len(frequencies), count))
    for row in power:
        term = weighted
        for k in range(count):
            term = term * turn
            row[k] = abs(term.sum()) ** 2
        turn = turn * step
    return power


def _fundamental(history: History, residual: Floats, frequency: float) -> float:
    """The period of the cycle behind a peak, tuned on its harmonics too, where its sharp edges show."""

    def tuned(f: float, width: float, count: int) -> float:
        grid = f + np.linspace(-width, width, 21) / history.span
        return grid[np.argmax(_harmonics(history, residual, grid, count).sum(1))]

    def weakest(k: int) -> float:
        return _harmonics(history, residual, np.array([frequency / k]), k).min()

    frequency = tuned(frequency, 0.5, 1)
    # Short pulses make all their harmonics about as strong, so the highest peak may be any of them.
    divisors = [k for k in range(2, 9) if frequency / k * history.span > 3]
    frequency /= max((k for k in divisors if weakest(k) > 0.3 * weakest(1)), default=1)
    return float(1 / tuned(tuned(frequency, 0.2, 6), 0.02, 8))


def _is_sinusoid(history: History, residual: Floats, period: float) -> bool:
    power = _harmonics(history, residual, np.array([1 / period]), 4)[0]
    noise = history.mean(residual**2) * (history.rows @ history.rows) / history.rows.sum() ** 2
    return bool(power[1:].sum() < 0.05 * power[0] + 10 * noise)


def _with_lines(spectrum: Spectrum, values: Values, periods: list[float], rhythm: Rhythm) -> Structure:
    """Take out sinusoids, as of a tide, and choose the circles again on what is left."""
    history = spectrum.history
    y = history.a
    # A daily circle would swallow part of any line near its harmonics, so the stronger of the two goes first.
    on_its_own = fit_lines(history, y, find_lines(spectrum, y)[:1])
    circles_first = history.mean((y - rhythm.held_out) ** 2) < history.mean(
        (y - history.mean(y) - on_its_own.at(history.t)) ** 2
    )
    target = y - rhythm.held_out if circles_first else y
    found = fit_lines(history, target, find_lines(spectrum, target))
    keep = [not (circles_first and on_calendar(1 / p, history.span, WEEK in periods)) for p in found.period]
    lines = Lines(*(column[np.array(keep, bool)] for column in found))
    free = [period for period in periods if period not in (DAY, WEEK)]
    return Structure(*_choose_circles(history, y - lines.at(history.t), values, free), lines)
