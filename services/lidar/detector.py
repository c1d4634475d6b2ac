"""The default method, applied to frames."""

from dataclasses import dataclass

import numpy as np

from services.lidar import alarm, anomaly, collision, motion
from services.lidar.clustering import Selector
from services.lidar.density import Density, inputs
from services.lidar.frames import Frames
from services.lidar.history import History
from services.lidar.kinematics import Arm
from services.lidar.noise import Noise
from services.lidar.novelty import Familiar
from services.lidar.silence import Silence
from services.lidar.verdict import Verdict


@dataclass(frozen=True)
class Detector:
    density: Density
    noise: Noise
    classifier: collision.Classifier
    selector: Selector
    familiar: Familiar
    silence: Silence
    threshold: float
    collision_range: float
    period: float
    sensors: int

    def __call__(self, frames: Frames, arm: Arm | None, history: History) -> Verdict:
        y, dt = frames.y, frames.dt[:, None]
        q = self.density.lagged(frames.q, frames.dq)
        x, placed = inputs(q, arm)
        normal = anomaly.Expectation.of(self.density(x))

        evidence = anomaly.weigh(y, dt, normal, self.noise, self.period, history)
        log_odds = self.classifier(collision.features(y, dt, normal, evidence, history), evidence.returned)
        near = y <= self.collision_range
        alarmed = alarm.alarms(log_odds, near, self.threshold, history)

        usual = np.where(evidence.returned & (log_odds < 0), y, normal.expected)
        return Verdict(
            unknown=self.familiar.unknown(frames.q),
            alarm=alarmed,
            contact=alarmed & near,
            silent=self.silence(frames, normal.low, normal.high, normal.miss, history),
            moving=motion.moving(frames, normal, evidence, alarmed, history),
            log_odds=log_odds,
            p_self=self.selector(q[:, : self.sensors], usual[:, : self.sensors], placed),
            p_collision=collision.contact_probability(log_odds, y, evidence.noise, self.collision_range),
            low=normal.low,
            expected=normal.expected,
            high=normal.high,
        )
