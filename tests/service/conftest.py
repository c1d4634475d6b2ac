import numpy as np
import pytest

MONDAY = 1709510400


@pytest.fixture
def door():
    """Makes two weeks of a door that is open from `opens` o'clock UTC for eight hours."""

    def make(opens=9, rows=2000):
        t = MONDAY + np.sort(np.random.default_rng(opens).uniform(0, 14 * 86400, rows))
        return {"t": t, "a": ((t / 3600 - opens) % 24 < 8).astype(float)}

    return make
