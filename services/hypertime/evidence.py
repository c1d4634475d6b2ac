"""Whether a rhythm with one more circle is really better.

The thresholds are in units of the noise's variance. They were set on simulated series without a period (white,
heavy-tailed, persistent and drifting), to pass about one in a hundred of them.
"""

import numpy as np

from services.arrays import Floats
from services.hypertime.clock import DAY, WEEK
from services.hypertime.history import History
from services.hypertime.rhythm import Rhythm


def bears_out(history: History, y: Floats, trial: Rhythm, best: Rhythm, period: float, known: bool) -> bool:
    """Whether the held-out error falls by more than a few lucky hours or days would make it.

    Args:
        period: The one that `trial` has and `best` lacks.
        known: The user expects it, so less proof will do.
    """
    w, change = history.weight, trial.held_out - best.held_out
    share = 1 - trial.error / best.error if best.error else 0
    if share < (0.01 if best.torus else 0.002):
        return False
    gain = (best.error - trial.error) * w.sum()
    # Misses agree within a spell, so their noise along the change is measured by their sums over spells.
    pull = w * change * (y - trial.held_out)
    groups = (np.arange(len(w)), history.spells, history.block, history.block // 3)
    noises = [np.sum(np.bincount(group, pull) ** 2) / (w @ change**2) for group in groups]
    by_rows = gain / (trial.error * (w @ w) / w.sum() + 1e-100 * gain)
    by_hours, by_days = (min(by_rows, gain / (max(noises[:n]) + 1e-100 * gain)) for n in (2, 4))
    if known and by_days > 5:
        return True
    if period == WEEK:
        # What keeps to the day is likely to keep to the week too.
        return bool(by_days > (12 if any(circle.period == DAY for circle in best.torus) else 22))
    # A few days cannot make a gain sure. They are enough when it is large.
    return bool((by_hours > 16 and by_days > 3) or (share > 0.2 and by_rows > 50 and by_hours > 8))
