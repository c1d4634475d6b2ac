"""When to raise an alarm, at the rate of false ones that the user chose."""

import numpy as np

from services.arrays import Bools, Floats, Ints
from services.lidar.history import History

# A contact cannot wait, so within the collision range the log odds count for this much more.
CONTACT_BONUS = 3.0
# The tail of the false alarms' strengths is fitted to this many more of them than are allowed.
TAIL = 8


def urgency(log_odds: Floats, near: Bools) -> Floats:
    return log_odds + CONTACT_BONUS * near


def alarms(log_odds: Floats, near: Bools, threshold: float, history: History) -> Bools:
    """An alarm starts above the threshold, and lasts while a visitor stays more likely than not."""
    likely = log_odds > 0
    starts = likely & (urgency(log_odds, near) > threshold)
    return history.recur("alarm", likely & ~starts, starts) > 0


def runs(flags: Bools) -> tuple[Ints, Ints, Ints]:
    """Each unbroken run in (n, channels) flags: its channel, first frame, and the frame after its last."""
    channel, frame = np.nonzero(np.diff(flags.T, prepend=False, append=False))
    return channel[::2], frame[::2], frame[1::2]


def peaks(log_odds: Floats, near: Bools) -> Floats:
    """The greatest urgency in each spell of likely visitors. A spell above the threshold is one alarm."""
    score = urgency(log_odds, near)
    return np.array([score[a:b, channel].max() for channel, a, b in zip(*runs(log_odds > 0), strict=True)])


def calibrate(false_peaks: Floats, allowed: float) -> float:
    """The threshold that `allowed` of these peaks are expected to pass.

    An exponential tail through the highest peaks is steadier than their order alone, and reaches rates that
    the log is too short to show.
    """
    count = min(int(allowed) + TAIL, len(false_peaks))
    ranked = np.append(np.sort(false_peaks)[::-1], 0)
    floor = ranked[count]
    # True log odds have a tail of scale 1. It counts as one more peak, for logs that have few or none.
    scale = ((ranked[:count] - floor).sum() + 1) / (count + 1)
    return max(float(floor + scale * np.log((count + 1) / allowed)), 0.0)
