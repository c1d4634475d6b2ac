"""The collision classifier: a small network that tells visitors and contacts from the density's own errors.

It learns from made-up visits, written over the log, against what the held-out networks expected there.
"""

from dataclasses import dataclass

import numpy as np

from services.arrays import Bools, Floats
from services.lidar.anomaly import THINNEST, VISITOR_RANGE, VISITOR_SPEED, Evidence, Expectation
from services.lidar.history import History
from services.lidar.network import Network, Scaling, sigmoid
from services.lidar.noise import Noise

# Made-up visits last this many seconds, and take up about this share of each sensor's time.
VISIT_SECONDS = (0.4, 5.0)
VISITED_SHARE = 0.1
# No return is never a sign of a visitor.
NO_RETURN_LOG_ODDS = -10.0
SPELL_LOG_ODDS = -1.0


def features(y: Floats, dt: Floats, normal: Expectation, evidence: Evidence, history: History) -> Floats:
    """(n, channels, features) that mean the same for every sensor, so one classifier serves them all."""
    gap, width, e = normal.expected - y, normal.high - normal.low, evidence
    # Heavy-tailed quantities are compressed: asinh is linear near zero and logarithmic far from it.
    in_noise = np.stack([gap, width, np.abs(e.step), np.abs(e.residual_step), normal.low - y], -1)
    now = np.stack([e.ratio, e.independent, e.persistent, np.log(e.density), e.returned], -1)
    fade = np.exp(-dt)[..., None]
    too_long = e.returned & (y > normal.high)
    lately = history.recur("lately", fade, (1 - fade) * np.stack([too_long, y < normal.low], -1))
    rest = np.stack([np.log(y + 0.02), np.log(e.behind), normal.miss], -1)
    compressed = np.arcsinh(in_noise / e.noise[..., None])

    # A spell is a run of readings that lean towards a visitor. Drop-outs do not end it.
    leaning, lasts = e.ratio > 0, (e.independent > SPELL_LOG_ODDS) | (e.ratio > 0)
    drop = np.maximum(-np.maximum(e.step, e.residual_step), 0) / (e.noise + np.abs(e.step - e.residual_step))
    sums = np.stack([leaning * dt, np.maximum(e.ratio, 0), leaning * drop**2], -1)
    spell = np.log1p(history.recur("spell", lasts[..., None], sums))
    return np.concatenate([now, history.before("evidence", now), compressed, lately, spell, rest], -1)


@dataclass(frozen=True)
class Classifier:
    """Two networks, each trained on half of the log, so that the other half can calibrate it."""

    network: Network
    scaling: Scaling

    def halves(self, x: Floats, returned: Bools) -> Floats:
        """Each network's log odds that something is in the way, (2, n, channels), from `features`."""
        out = self.network(self.scaling(x).reshape(-1, x.shape[-1]).T)
        return np.where(returned, out.reshape(-1, *returned.shape).astype(float), NO_RETURN_LOG_ODDS)

    def __call__(self, x: Floats, returned: Bools) -> Floats:
        first, second = self.halves(x, returned)
        return (first + second) / 2


def contact_probability(log_odds: Floats, y: Floats, noise: Floats, collision_range: float) -> Floats:
    """Something is in the way, and its true range is within `collision_range`."""
    return sigmoid(log_odds) * sigmoid(2 * (collision_range - y) / noise)


def made_up_visits(
    y: Floats, t: Floats, noise: Noise, collision_range: float, rng: np.random.Generator
) -> tuple[Floats, Bools]:
    """Put things in front of (n, channels) readings.

    Returns:
        The new readings, and where a visitor is seen.
    """
    visited = y.copy()
    for channel in range(y.shape[1]):
        end = 0
        while True:
            seconds = np.exp(rng.uniform(*np.log(VISIT_SECONDS)))
            start = np.searchsorted(t, t[end] + rng.exponential(seconds / VISITED_SHARE))
            end = int(np.searchsorted(t, t[min(start, len(t) - 1)] + seconds, "right"))
            if end >= len(t):
                break
            usual = y[start:end, channel]
            visitor = _visitor(usual, t[start:end] - t[start], collision_range, rng)
            visitor += noise(visitor) * rng.normal(size=len(usual))
            seen = (visitor > 0) & (visitor < usual - THINNEST)
            visited[start:end, channel] = np.where(seen, visitor, usual)
    return visited, visited < y


def _visitor(usual: Floats, t: Floats, collision_range: float, rng: np.random.Generator) -> Floats:
    """The true range of one visitor: a contact, a thing on the usual surface, or a thing in free space."""
    kind, behind = rng.random(), min(usual.mean(), 2.5 * VISITOR_RANGE)
    if kind < 0.15:
        return usual - rng.uniform(2, 10) * THINNEST if usual.max() < 2 * VISITOR_RANGE else usual
    distance = rng.uniform(0.05, 1) * (collision_range if kind < 0.4 else behind)
    speed = rng.exponential(VISITOR_SPEED) * min(distance / VISITOR_RANGE, 1) * (rng.random() < 0.6)
    pace = rng.uniform(0.5, 6)
    return distance + speed / pace * np.sin(pace * t + rng.uniform(0, 2 * np.pi))
