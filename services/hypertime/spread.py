"""How widely the values scatter around the rhythm, which is itself a rhythm."""

from dataclasses import replace

import numpy as np

from services.arrays import Floats
from services.hypertime.history import History
from services.hypertime.rhythm import Rhythm, fit_rhythm
from services.hypertime.settings import Values

# No phase is taken to have less than this share of the mean variance: it may just have been lucky.
LEAST_SHARE = 0.03


def fit_spread(
    history: History, square: Floats, rhythm: Rhythm, values: Values, least: float
) -> tuple[Floats, Floats]:
    """Fit the standard deviation to each bin's mean squared held-out miss.

    Returns:
        Its (cells,) table, and its (bins,) held-out predictions.
    """
    # A calm fortnight says less about the next storm than it does about the mean, so old bins count for more.
    history = history.patient()
    if values == "continuous":
        variance = fit_rhythm(history, square, rhythm.torus)
        floor = max(LEAST_SHARE * history.mean(square), least**2)
        return np.sqrt(np.maximum(variance.table, floor)), np.sqrt(np.maximum(variance.held_out, floor))
    # A count's variance follows its mean, so it is the ratio of the two that is smooth.
    table, held_out = np.maximum(rhythm.table, least), np.maximum(rhythm.held_out, least)
    unit = held_out + 0.02 * history.mean(held_out)
    dispersion = fit_rhythm(replace(history, weight=history.weight * unit), square / unit, rhythm.torus)
    floor = max(LEAST_SHARE * dispersion.table.mean(), 1 / (history.rows.sum() + 1))
    return (
        np.sqrt((table + 0.02 * history.mean(held_out)) * np.maximum(dispersion.table, floor)),
        np.sqrt(unit * np.maximum(dispersion.held_out, floor)),
    )
