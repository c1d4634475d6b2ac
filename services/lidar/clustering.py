"""Clustering into self and background.

The joints nearest the base carry sensor and arm together, so a reading of the arm does not shift with them.
That test is noisy, so a small network per sensor pools it over the log. Geometry and labels add to it.
"""

from dataclasses import dataclass

import numpy as np

from services.arrays import Bools, Floats
from services.lidar.density import Density, inputs
from services.lidar.kinematics import Arm, Placed
from services.lidar.network import Network, Scaling, sigmoid

BASE_JOINTS = 2
# Radians by which a base joint is nudged, and that it must spread over in the log to tell anything.
NUDGE = 0.02
# A surface is the arm's own if it shifts by less than this many metres per radian, within this many metres.
STILL, REACH = 0.1, 0.7
# With geometry, the body's radius is searched among these shares of the arm's length.
RADII = np.linspace(0.05, 0.14, 10)


def features(q: Floats, y: Floats) -> Floats:
    """(n, sensors, features). The first joint is left out: whether the arm sees itself cannot depend on it."""
    return np.concatenate([q[..., 1:], np.log(y + 0.05)[..., None]], -1)


def body_log_odds(distance: Floats, radius: float) -> Floats:
    return np.minimum(np.maximum(8 * (1 - distance / radius), -10), 4)


@dataclass(frozen=True)
class Selector:
    """A network per sensor; with geometry, it corrects what the body's `radius` (metres) says."""

    network: Network
    scaling: Scaling
    radius: float

    def __call__(self, q: Floats, y: Floats, placed: Placed | None) -> Floats:
        """The probability that the surfaces at (n, sensors) ranges `y` are the arm's own."""
        log_odds = self.network(self.scaling(features(q, y)).transpose(1, 2, 0))[:, 0].T.astype(float)
        if placed:
            log_odds += body_log_odds(placed.body_distance(y), self.radius)
        return sigmoid(log_odds)


def base_shift(density: Density, arm: Arm | None, q: Floats, y: Floats) -> Floats:
    """Metres per radian by which the surface behind each (n, channels) reading shifts with the base joints."""
    here = density(inputs(q, arm)[0])
    share = here.densities(y) + 1e-12
    squares = np.zeros(y.shape)
    for nudge in NUDGE * np.eye(q.shape[-1])[:BASE_JOINTS]:
        moved = density(inputs(q + nudge, arm)[0]).mean - here.mean
        squares += ((share * moved).sum(0) / share.sum(0) / NUDGE) ** 2
    return np.sqrt(squares)


def base_moves(q: Floats) -> bool:
    """Whether (n, joints) positions let `base_shift` tell anything."""
    return bool(q[:, :BASE_JOINTS].std(0).max() > NUDGE)


def still_log_odds(shift: Floats | None, y: Floats) -> Floats:
    """What the shift and the range say. Without a shift, a near surface may as well be either."""
    still = 0.0 if shift is None else 5 * (1 - shift / STILL)
    return np.maximum(np.minimum(still, 14 * (1 - y / REACH)), -8)


def fit_radius(distance: Floats, p_self: Floats, arm: Arm) -> float:
    """The radius at which geometry agrees best with the other evidence, so that no padding is set by hand."""
    radii = RADII * max(arm.length, 0.1)
    agreement = np.array([((distance < radius) * (2 * p_self - 1)).sum() for radius in radii])
    return float(np.median(radii[agreement >= agreement.max() - 0.01 * abs(agreement.max())]))


def spread_labels(p_self: Floats, likeness: Floats, labelled: Bools, own: Bools) -> Floats:
    """Pull each reading's probability towards the labels of readings like it, on the same sensor.

    Args:
        p_self, labelled, own: (n, sensors).
        likeness: (n, sensors, features), scaled so that a distance of 1 is similar.
    """
    spread = p_self.copy()
    for sensor in np.flatnonzero(labelled.any(0)):
        rows = np.flatnonzero(labelled[:, sensor])
        rows = rows[:: 1 + len(rows) // 500]
        x = likeness[:, sensor]
        squares = (x * x).sum(1)
        kernel = np.exp(x @ x[rows].T - 0.5 * (squares[:, None] + squares[rows]))
        # The unlabelled guess counts as a tenth of one label at the very same place.
        spread[:, sensor] = (kernel @ own[rows, sensor] + 0.1 * p_self[:, sensor]) / (kernel.sum(1) + 0.1)
    return np.where(labelled, own, spread)
