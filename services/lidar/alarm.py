"""When to raise an alarm, at the rate of false ones that the user chose."""

import numpy as np

from services.arrays import Bools, Floats, Ints
from services.lidar.history import History

# A contact cannot wait, so within the collision range the log odds count for this much more.
CONTACT_BONUS = 3.0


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
    return _peaks(urgency(log_odds, near), log_odds > 0)


def highest_useful(log_odds: Floats, near: Bools, visitor: Bools) -> float:
    """The threshold past which most visits would go unnoticed. A quiet alarm is no use if it is deaf."""
    visits = _peaks(urgency(log_odds, near), visitor)
    return float(np.median(visits)) if len(visits) else np.inf


def _peaks(score: Floats, flags: Bools) -> Floats:
    return np.array(
        [score[start:end, channel].max() for channel, start, end in zip(*runs(flags), strict=True)]
    )


def calibrate(false_peaks: Floats, allowed: float) -> float:
    """The threshold that `allowed` of these peaks are expected to pass.

    The k-th highest peak is passed k times, and log odds one higher are e times rarer. So each peak near the
    allowed rank gives an estimate, even for rates that the log is too short to show. Their median is steadier
    than any one, and a stray visitor in the log cannot move it far.
    """
    ranks = np.arange(max(int(allowed / 2), 1), int(1.5 * allowed) + 4)
    ranked = np.append(np.sort(false_peaks)[::-1], 0)
    estimates = ranked[np.minimum(ranks - 1, len(false_peaks))] + np.log(ranks / allowed)
    return max(float(np.median(estimates)), 0.0)
