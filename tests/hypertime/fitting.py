"""Fit a series as the service does, and judge the result against a known truth."""

import numpy as np

from services.hypertime.fit import fit
from services.hypertime.model import load
from services.hypertime.settings import Settings
from services.simulate.series import visits


def fitted(observations, **settings):
    return load(*fit(observations, Settings(**settings), lambda _: None).to_arrays())


def unexplained(model, mean, start, days=7):
    """The share of the true mean's variance that the forecast misses."""
    t = visits(days, 1000, start=start)
    return np.mean((model.predict(t)["mean"] - mean(t)) ** 2) / mean(t).var()
