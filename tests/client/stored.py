import io

import numpy as np


def stored(model):
    """The model's rows, as (rows, columns)."""
    return np.loadtxt(io.BytesIO(model.observations()), delimiter=",", skiprows=1, ndmin=2)


def cloud(count, seed=0):
    return np.random.default_rng(seed).uniform(0, 10, (count, 3))
