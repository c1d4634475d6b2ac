"""The shape of p(a|t) around its mean: how wide, how skewed, and whether it has several peaks.

The rhythm's held-out misses are measured in units of their spread at that phase, and a small mixture is fitted
to them. Its weights and means follow the rhythm and the spread, so that all phases learn from each other.
"""

from typing import NamedTuple

import numpy as np

from services.arrays import Floats
from services.hypertime.distributions import Component, CountLaw, Counts, Gaussians
from services.hypertime.elementwise import MANY
from services.hypertime.mixture import softmax
from services.hypertime.settings import Values

COMPONENTS = 3
STEPS = 16
MIN_ROWS = 100
# A probability stays this far from 0 and 1 however many rows there are, since habits can change.
LEAST_PROBABILITY = 1e-4


class Table(NamedTuple):
    """The per-cell arrays of a `Model`."""

    rhythm: Floats
    spread: Floats
    shape: Floats


class Misses(NamedTuple):
    """Single observations with the level taken out, their weights, and what was predicted without them."""

    a: Floats
    weight: Floats
    mean: Floats
    spread: Floats


def fit_shape(values: Values, misses: Misses, rhythm: Floats, spread: Floats, least: float) -> Table:
    """Give each cell one component or, where the misses call for it, several."""
    single = tabulate(values, rhythm, np.ones((len(rhythm), 1)), rhythm[:, None], spread[:, None] ** 2, least)
    if values == "binary" or len(misses.a) < MIN_ROWS:
        return single
    experts = _Experts(misses, jitter=values == "count")
    rows = misses.weight.sum() ** 2 / (misses.weight @ misses.weight)
    one = np.ones((len(misses.a), 1))
    plain = _log_likelihood(values, misses, one, misses.mean[:, None], misses.spread[:, None] ** 2, least)
    mixed = _log_likelihood(values, misses, *experts.components(misses.mean, misses.spread), least)
    if mixed - plain < max(25 / rows, 0.005):
        return single
    return tabulate(values, rhythm, *experts.components(rhythm, spread), least)


def tabulate(
    values: Values, rhythm: Floats, weight: Floats, mean: Floats, variance: Floats, least: float
) -> Table:
    """Put (cells, components) mixtures in the form that a `Model` keeps, moved to have the rhythm as mean."""
    if values == "binary":
        rhythm = np.clip(rhythm, least, 1 - least)
        spread, shape = np.sqrt(rhythm * (1 - rhythm)), np.zeros((len(rhythm), 0, 3))
    elif values == "count":
        rhythm = np.maximum(rhythm, least)
        mean = np.maximum(mean, 1e-3 * rhythm[:, None])
        ratio = mean / (weight * mean).sum(1, keepdims=True)
        ratio = np.maximum(ratio, 1e-6)
        dispersion = np.clip(variance / np.maximum(mean, 0.1 * np.minimum(rhythm[:, None], 1)), 1e-9, None)
        spread = np.sqrt((weight * ((ratio - 1) ** 2 * rhythm[:, None] + ratio * dispersion)).sum(1) * rhythm)
        shape = np.dstack([weight, ratio - 1, dispersion])
    else:
        offset, variance = mean - (weight * mean).sum(1, keepdims=True), np.maximum(variance, 1e-36)
        spread, shape = (
            np.sqrt((weight * (offset**2 + variance)).sum(1)),
            np.dstack([weight, offset, variance]),
        )
    return Table(*(np.ascontiguousarray(x, np.float32) for x in (rhythm, spread, shape)))


class _Experts:
    """A mixture of linear experts for the miss in units of spread, fitted by EM."""

    def __init__(self, misses: Misses, jitter: bool) -> None:
        self.jitter = jitter
        w = misses.weight / misses.weight.sum()
        raw = self._raw(misses.mean, misses.spread)
        self.low, self.high = raw.min(1, keepdims=True), raw.max(1, keepdims=True)
        self.centre = (raw @ w)[:, None]
        self.scale = np.sqrt((raw - self.centre) ** 2 @ w)[:, None] + 1e-6 * np.abs(self.centre) + 1e-300
        gates, terms = self._features(misses.mean, misses.spread)
        # Whole numbers are spread over their unit interval, or each would draw a component to itself.
        a = misses.a + jitter * (np.arange(len(w)) * 0.618034 % 1 - 0.5)
        miss = (a - misses.mean) / misses.spread
        prior = 3 * (w @ w)
        # Böhning's bound on the curvature of a softmax regression makes each step on the gates an ascent.
        gate_step = 2 * np.linalg.inv((gates * w) @ gates.T + prior * np.eye(len(gates)))
        self.gate = np.zeros((COMPONENTS, len(gates)))
        share = (np.digitize(miss, [-0.7, 0.7]) == np.arange(COMPONENTS)[:, None]) * 0.97 + 0.01
        penalty = prior * np.diag([1e-6, 1, 1, 1])
        for _ in range(STEPS):
            weighted = share * w
            gram = (weighted[:, None] * terms) @ terms.T + penalty
            self.slope = np.linalg.solve(gram, ((weighted * miss) @ terms.T)[..., None])[..., 0]
            square = (miss - self.slope @ terms) ** 2
            self.variance = ((weighted * square).sum(1) + prior * 0.3) / (weighted.sum(1) + prior) + 1e-4
            for _ in range(2):
                self.gate += (weighted - w * softmax(self.gate @ gates, axis=0)) @ gates.T @ gate_step
            variance = self.variance[:, None]
            share = softmax(self.gate @ gates - (square / variance + np.log(variance)) / 2, axis=0)

    @staticmethod
    def _raw(mean: Floats, spread: Floats) -> Floats:
        # With the last two, an expert can stand for a fixed value, such as "closed" or "full speed".
        return np.array([mean, np.log(spread), mean / spread, 1 / spread])

    def _features(self, mean: Floats, spread: Floats) -> tuple[Floats, Floats]:
        x = (np.clip(self._raw(mean, spread), self.low, self.high) - self.centre) / self.scale
        one = np.ones((1, len(mean)))
        return np.vstack([one, x[:2]]), np.vstack([one, x[1:]])

    def components(self, mean: Floats, spread: Floats) -> tuple[Floats, Floats, Floats]:
        """The (n, components) weights, means and variances for n predicted means and spreads."""
        gates, terms = self._features(mean, spread)
        variance = self.variance[:, None] * spread**2
        variance = np.maximum(variance - self.jitter / 12, variance / 4)
        return softmax(self.gate @ gates, axis=0).T, (mean + spread * (self.slope @ terms)).T, variance.T


def _log_likelihood(
    values: Values, misses: Misses, weight: Floats, mean: Floats, variance: Floats, least: float
) -> float:
    rhythm, _, shape = tabulate(values, misses.mean, weight, mean, variance, least)
    parts = np.moveaxis(shape, 0, -1).astype(float)
    if values == "count":
        laws = [CountLaw.matching(MANY, w, rhythm * (1 + m), rhythm * (1 + m) * d) for w, m, d in parts]
        likelihood = Counts(MANY, laws).likelihood(np.rint(misses.a))
    else:
        law = Gaussians(MANY, [Component(w, rhythm + m, v) for w, m, v in parts])
        likelihood = law.likelihood(misses.a) * misses.spread
    return float(np.average(np.log(likelihood + 1e-9), weights=misses.weight))
