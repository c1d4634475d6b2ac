"""What one recent observation says about the near future, by how long ago it was made.

For each octave of lag, a row's residual is regressed on three things:

- the earlier residual, which gives `gain`;
- the same, grown as the spread grows between the two times, which gives `scaled`;
- the forecast's own change, which gives `back`. It takes back moves that the forecast makes and the data does not.

`keep` is the share of the variance left. `shared` is the share of the doubt about the level that both times have.
"""

import numpy as np
from scipy.optimize import nnls

from services.arrays import Floats
from services.hypertime.clock import DAY
from services.hypertime.elementwise import MANY
from services.hypertime.model import spread_ratio

# Nothing is left of an observation after this long; what lasts longer is the level.
MEMORY = 2 * DAY
LONGEST_LAG = DAY / 2
MAX_PAIRS = 4000
MIN_PAIRS = 20
OCTAVES = 17

NO_LAGS = np.zeros((0, 6))


def fit_lags(t: Floats, a: Floats, mean: Floats, spread: Floats) -> Floats:
    """Rows of log lag, gain, scaled, back, keep and shared, from observations in order and their forecasts."""
    residual, gaps = a - mean, np.diff(t)
    if len(t) <= MIN_PAIRS or not gaps.any() or not residual.any():
        return NO_LAGS
    residual, mean = residual / np.abs(residual).max(), mean / np.abs(residual).max()
    later = np.unique(np.linspace(1, len(t) - 1, min(len(t) - 1, int(MAX_PAIRS * 4))).astype(int))
    shortest = max(np.quantile(gaps[gaps > 0], 0.1), LONGEST_LAG / 2**OCTAVES)
    rows = []
    for lag in shortest * 2.0 ** np.arange(np.log2(LONGEST_LAG / shortest) + 0.5):
        earlier = np.searchsorted(t, t[later] - 0.9 * lag, side="right") - 1
        paired = (earlier >= 0) & (t[later] - t[earlier] < 1.8 * lag)
        now, then = later[paired], earlier[paired]
        if len(now) < MIN_PAIRS:
            continue
        ratio = spread_ratio(MANY, spread[now], spread[then])
        x = np.array([residual[then], residual[then] * ratio, mean[then] - mean[now]])
        (gain, scaled, back), keep = _regress(x, residual[now], spread[now])
        rows.append((np.log(t[now] - t[then]).mean(), gain, scaled, -back, keep, np.exp(-lag / MEMORY)))
    return np.array([*rows, (np.log(MEMORY), 0, 0, 0, 1, 0)]) if rows else NO_LAGS


def _regress(x: Floats, y: Floats, spread: Floats) -> tuple[Floats, float]:
    """Non-negative coefficients, shrunk to nothing where chance explains them, and the variance left."""
    gram, total = x @ x.T, y @ y + 1e-300
    root = np.linalg.cholesky(gram + np.diag(1e-6 * gram.diagonal() + 1e-12))
    coefficients = nnls(root.T, np.linalg.solve(root, x @ y))[0]
    left = np.sum((y - coefficients @ x) ** 2)
    evidence = len(y) * (total - left) / (left + 1e-300)
    coefficients *= max(1 - 3 / (evidence + 1e-300), 0) if evidence > 0 else 0
    coefficients[:2] /= max(coefficients[:2].sum(), 1)
    coefficients[2] = min(coefficients[2], 1)
    keep = np.sum(((y - coefficients @ x) / spread) ** 2) / (np.sum((y / spread) ** 2) + 1e-300)
    return coefficients, float(np.clip(keep, 1e-4, 1))
