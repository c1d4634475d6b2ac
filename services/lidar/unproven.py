"""Sensors that a log does not show to work. The model cannot tell these from dead, covered or frozen ones."""

import numpy as np

from services.arrays import Bools, Columns, Floats
from services.lidar.settings import LidarSettings

# Metres within which tape, dirt or a cable over a sensor reads.
COVERED = 0.05
# A working sensor measures something in more than this share of frames. Fewer may be ghosts.
LEAST_SHARE = 0.01
# The commonest values past `range_max` may be codes for no return, such as 8190 and 8191.
CODES = 3
# An arm whose joints all stay within this many radians may well see one range throughout.
AT_REST = 0.05


def find_unproven(observations: Columns, settings: LidarSettings) -> Bools:
    """(channels,): the sensors that measured nothing and are not trusted, and all depth cells if none did."""
    moves = bool(np.ptp(observations["q"], axis=0).max() > AT_REST)

    def unproven(name: str) -> Bools:
        return ~np.array([_measures(ranges, moves, settings) for ranges in observations[name].T])

    sensors = unproven("ranges")
    sensors[settings.trusted_sensors] = False
    return np.append(sensors, np.full(settings.cells, settings.cells > 0 and unproven("cells").all()))


def _measures(ranges: Floats, arm_moves: bool, settings: LidarSettings) -> bool:
    uncovered = np.isfinite(ranges) & (ranges > COVERED * settings.per_metre)
    values, counts = np.unique(ranges[uncovered], return_counts=True)
    near, far = counts[values < settings.range_max], counts[values >= settings.range_max]
    frozen = arm_moves and len(near) == 1
    return bool((0 if frozen else near.sum()) + np.sort(far)[:-CODES].sum() > LEAST_SHARE * len(ranges))
