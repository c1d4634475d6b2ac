"""The shape of p(a|t) around its mean: how wide, how skewed, and whether it has several peaks.

The rhythm's held-out misses are measured in units of their spread at that phase, and a small mixture is fitted
to them. Its weights and means follow the rhythm and the spread, so that all phases learn from each other.
"""

from typing import NamedTuple

import numpy as np

from services.arrays import Floats
from services.hypertime.distributions import Component, CountLaw, Counts, Gaussians
from services.hypertime.elementwise import MANY
from services.hypertime.history import scattered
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
    """Single observations with the level taken out, their weights, and what was predicted without them.

    Attributes:
        independent: How many independent rows the whole history is worth.
    """

    a: Floats
    weight: Floats
    mean: Floats
    spread: Floats
    independent: float


def least_of(a: Floats, values: Values) -> float:
    """The least probability of either state, mean of a count, or spread of a continuous value."""
    if values != "continuous":
        return max(0.5 / (len(a) + 1), LEAST_PROBABILITY if values == "binary" else 0)
    size = float(np.abs(a).max())
    # Values that never vary give no scale but their own size, and one of them proves nothing.
    return max(1e-9 * size, 1e-17) if np.ptp(a) else max((size or 1) * max(len(a) ** -2, 1e-9), 1e-17)


def fit_shape(values: Values, misses: Misses, rhythm: Floats, spread: Floats, least: float) -> Table:
    """Give each cell one component or, where the misses call for it, several."""

    def single(mean: Floats, spread: Floats) -> tuple[Floats, Floats, Floats]:
        return np.ones((len(mean), 1)), mean[:, None], spread[:, None] ** 2

    components = single
    if len(misses.a) >= MIN_ROWS:
        several = _Experts(misses, jitter=values == "count").components
        plain, mixed = (
            _log_likelihood(values, misses, *each(misses.mean, misses.spread), least)
            for each in (single, several)
        )
        # Several components must earn about a unit of log-likelihood for each of their parameters.
        if mixed - plain > max(25 / len(misses.a), 0.005):
            components = several
    weight, mean, variance = components(rhythm, spread)
    # The spread is itself an estimate, which widens the forecast as it does Student's t.
    return tabulate(values, rhythm, weight, mean, variance * (1 + 2 / misses.independent), least)


def tabulate_binary(p: Floats, least: float) -> Table:
    p = np.clip(p, least, 1 - least).astype(np.float32)
    return Table(p, np.sqrt(p * (1 - p)), np.zeros((len(p), 0, 3), np.float32))


def tabulate(
    values: Values, rhythm: Floats, weight: Floats, mean: Floats, variance: Floats, least: float
) -> Table:
    """Put (cells, components) mixtures in the form that a `Model` keeps, moved to have the rhythm as mean."""
    if values == "binary":
        return tabulate_binary(rhythm, least)
    if values == "count":
        rhythm = np.maximum(rhythm, least)
        mean = np.maximum(mean, 1e-3 * rhythm[:, None])
        ratio = mean / (weight * mean).sum(1, keepdims=True)
        ratio = np.maximum(ratio, 1e-6)
        dispersion = np.clip(variance / np.maximum(mean, 0.1 * np.minimum(rhythm[:, None], 1)), 1e-9, None)
        spread = np.sqrt((weight * ((ratio - 1) ** 2 * rhythm[:, None] + ratio * dispersion)).sum(1) * rhythm)
        shape = np.dstack([weight, ratio - 1, dispersion])
    else:
        offset, variance = mean - (weight * mean).sum(1, keepdims=True), np.maximum(variance, least**2)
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
        # A feature that hardly varies is not blown up: it would only tell the folds apart.
        typical = np.sqrt(w @ misses.spread**2)
        natural = np.array([0.5 * typical, 0.3, 0.5, 0.3 / typical])
        self.scale = np.maximum(np.sqrt((raw - self.centre) ** 2 @ w), natural)[:, None]
        gates, terms = self._features(misses.mean, misses.spread)
        # Whole numbers are spread over their unit interval, or each would draw a component to itself.
        a = misses.a + jitter * (scattered(len(w)) - 0.5)
        miss = (a - misses.mean) / misses.spread
        prior = 3 * (w @ w)
        ridge = 3 * max(w @ w, 1 / misses.independent) * np.diag([1e-3, 1, 1, 1])
        # Böhning's bound on the curvature of a softmax regression makes each step on the gates an ascent.
        gate_step = 2 * np.linalg.inv((gates * w) @ gates.T + ridge[:3, :3])
        self.gate = np.zeros((COMPONENTS, len(gates)))
        share = (np.digitize(miss, [-0.7, 0.7]) == np.arange(COMPONENTS)[:, None]) * 0.97 + 0.01
        for _ in range(STEPS):
            weighted = share * w
            gram = (weighted[:, None] * terms) @ terms.T + ridge / COMPONENTS
            self.slope = np.linalg.solve(gram, ((weighted * miss) @ terms.T)[..., None])[..., 0]
            square = (miss - self.slope @ terms) ** 2
            self.variance = ((weighted * square).sum(1) + prior * 0.3) / (weighted.sum(1) + prior) + 1e-4
            for _ in range(2):
                ascent = (weighted - w * softmax(self.gate @ gates, axis=0)) @ gates.T
                self.gate += (ascent - self.gate @ ridge[:3, :3] / 2) @ gate_step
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
        log_weight, miss, variance = self.gate @ gates, self.slope @ terms, self.variance[:, None]
        # Tilting p(miss) by exp(θ · miss) gives it mean 0 with the least change. Distinct peaks stay in place.
        for _ in range(3):
            weight = softmax(log_weight, axis=0)
            bias = (weight * miss).sum(0)
            theta = np.clip(-bias / (weight * (variance + (miss - bias) ** 2)).sum(0), -0.5, 0.5)
            log_weight, miss = log_weight + theta * (miss + theta * variance / 2), miss + theta * variance
        variance = variance * spread**2
        variance = np.maximum(variance - self.jitter / 12, variance / 4)
        return softmax(log_weight, axis=0).T, (mean + spread * miss).T, variance.T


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
