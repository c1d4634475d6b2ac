"""Sensors that should see something but do not: dead, covered or frozen."""

from dataclasses import dataclass, replace

import numpy as np

from services.arrays import Bools, Floats
from services.lidar.anomaly import Band
from services.lidar.frames import Frames
from services.lidar.history import History

# In nats of surprise: the least and the most that a sensor may gather before it counts as silent.
LEAST_PATIENCE, MOST_PATIENCE = 7.0, 25.0
# A sensor gets only this much before its first reading, and after one that saw something in the way.
SHORT_PATIENCE = 1.0
# The surprise of an unlikely reading that exactly repeats the last one.
FROZEN = 1.0
# Frames may come faster than a sensor measures, so one silence can fill them for this many seconds.
HELD = 0.05


@dataclass(frozen=True)
class Silence:
    """`patience` is per channel."""

    patience: Floats
    range_max: float

    @classmethod
    def usual(cls, channels: int, range_max: float) -> "Silence":
        return cls(np.full(channels, LEAST_PATIENCE), range_max)

    def calibrated(self, log: Frames, band: Band) -> "Silence":
        """Allow what normal work rarely passes, since real drop-outs come in bursts."""
        surprise = self._surprise(log, band, np.zeros(log.y.shape, bool), History())
        rare = np.quantile(surprise, 0.999, axis=0)
        return replace(self, patience=np.clip(rare, LEAST_PATIENCE, MOST_PATIENCE))

    def __call__(self, frames: Frames, band: Band, alarm: Bools, history: History) -> Bools:
        """(n, channels): which are silent."""
        return self._surprise(frames, band, alarm, history) > self.patience

    def _surprise(self, frames: Frames, band: Band, alarm: Bools, history: History) -> Floats:
        """Add up how unlikely the silence has been since each channel's last live reading."""
        y, wary = frames.y, self.patience - SHORT_PATIENCE
        returned = y < self.range_max
        repeated = y == history.before("last range", y, first=np.full(y.shape[1], -1.0))
        live = returned & (alarm | ~repeated | (band.low <= y) & (y <= band.high))
        # No return is no surprise where it is more likely than not.
        each = np.where(returned, FROZEN, -np.log(np.minimum(np.maximum(2 * band.miss, 1e-3), 1)))
        weight = np.minimum(frames.share, frames.dt / HELD)[:, None]
        return history.recur("silence", ~live, np.where(live, alarm * wary, weight * each), first=wary)
