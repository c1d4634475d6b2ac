"""From counts to log-odds, by a logistic model on random features round each corner of a block."""

import numpy as np

from services.arrays import Floats
from services.rmm import patches, ridge
from services.rmm.mapping import spectral_mapping
from services.rmm.occupancy.design import Design
from services.rmm.occupancy.model import SIDE
from services.rmm.occupancy.rays import Counts
from services.rmm.sparse import Sites, box

RIDGE = 0.015
NEWTON_STEPS = 3
# What lies unseen right behind a hit is more often solid than not.
LOG_ODDS_NEAR_A_HIT = 1.0
# A patch with no hit is a constant, −log(1 + evidence / this), down to the surest log-odds.
EVIDENCE_OF_NOTHING = 0.14
SUREST = 6.0
ENTRIES_AT_ONCE = 2**16


def cell_centres(dimensions: int) -> Floats:
    """(cells in a block, dimensions), in blocks from its corner."""
    return (box(0, SIDE - 1, dimensions) + 0.5) / SIDE


def log_odds(counts: Counts, design: Design) -> tuple[Sites, Floats]:
    """The blocks that the evidence reaches, and the log-odds of an obstacle in each of their cells."""
    dimensions = counts.blocks.points.shape[1]
    mapping = spectral_mapping(dimensions, design.pairs, design.reach, 1, np.random.default_rng(0))
    offsets = patches.corner_offsets(cell_centres(dimensions))
    features, window = mapping(offsets), patches.window(offsets).astype(np.float32)
    hits, passes = counts.hits, counts.passes * np.float32(design.pass_weight)
    if counts.freshness is not None:
        # Within a cell, newer beams outweigh older ones. How stale the cell is comes in at the end.
        hits, passes = (count / np.maximum(counts.freshness, 1e-30) for count in (hits, passes))

    corners = box(0, 1, dimensions)
    nodes = counts.blocks.spread(corners)
    members = counts.blocks.around(nodes.points, -corners)
    ones = np.ones(hits.shape[1], np.float32)
    m, constant = len(mapping.bias), mapping.amplitude[0]
    beta = np.zeros((len(nodes) + 1, m), np.float32)
    evidence = (passes @ ones)[members.T].sum(0)
    beta[:-1, 0] = -np.minimum(np.log1p(evidence / EVIDENCE_OF_NOTHING), SUREST) / constant

    # Hits that have all but faded no longer make a wall.
    walls = np.flatnonzero((hits @ ones)[members.T].sum(0) > 1e-3)
    weight, prior = np.sqrt(window.ravel()), LOG_ODDS_NEAR_A_HIT / constant
    for part in np.array_split(walls, 1 + len(walls) * window.size // ENTRIES_AT_ONCE):
        seen = (count[members[part]].reshape(len(part), window.size) * weight for count in (hits, passes))
        beta[part] = _logistic(features.reshape(-1, m), *seen, prior=prior)

    blocks = nodes.spread(-corners)
    odds = patches.blend(nodes, beta, features * window[..., None], blocks.points)
    if counts.freshness is not None:
        newest = np.r_[counts.freshness.max(1)[members].max(1), 0].astype(np.float32)
        nearby = patches.blend(nodes, newest[:, None], window[..., None], blocks.points)
        # Beams sample open space sparsely, so it is as fresh as its surroundings. A wall must itself be seen.
        own = counts.blocks.find(*blocks.points.T)
        odds *= np.where(hits[own] > passes[own], counts.freshness[own], nearby)
    return blocks, odds


def _logistic(features: Floats, hits: Floats, passes: Floats, prior: float) -> Floats:
    """Fit each patch by Newton's method, of which every step is one weighted ridge solve.

    Args:
        features: (cells, m), the same for every patch.
        hits, passes: (patches, cells).
        prior: Where the ridge pulls the first coefficient.

    Returns:
        (patches, m).
    """
    m = features.shape[1]
    i, j = np.tril_indices(m)
    products, total = features[:, i] * features[:, j], hits + passes
    beta = np.zeros((len(hits), m), np.float32)
    # Systems last in memory, which is how the solver wants them.
    gram = np.zeros((m + 1, m + 1, len(hits)), np.float32)
    for _ in range(NEWTON_STEPS):
        odds = beta @ features.T
        p = 0.5 + 0.5 * np.tanh(0.5 * odds)
        # The floor keeps a step short where the model is sure and wrong.
        weight = total * np.maximum(p * (1 - p), 0.01)
        gram[i, j] = products.T @ weight.T
        gram[m, :m] = features.T @ (weight * odds + hits - total * p).T
        gram[m, 0] += RIDGE * prior
        beta = ridge.solve(gram.transpose(2, 0, 1), np.full(m, RIDGE))[0]
    return beta
