"""A person's depth from their box, though it also holds the wall behind and whatever stands in front."""

import numpy as np

from services.arrays import Bools, Floats, Ints
from services.pedestrians.boxes import grid

# Where a box is sampled: the upper body, which counters and trolleys hide least, and mostly its middle.
ACROSS, DOWN = np.linspace(0.1, 0.9, 15), np.linspace(0.05, 0.65, 16)
WEIGHT = np.tile(np.exp(-0.5 * ((ACROSS - 0.5) / 0.2) ** 2), len(DOWN))

# Depths are binned 5 cm apart nearby and ever wider with distance, as their noise grows, out to 100 m.
# A body fills a slab of so many bins.
BIN_SCALE, BINS_PER_UNIT, SLAB = 6.0, 120, 9

# The person is the nearest slab that holds this share of the heaviest slab's weight.
NEAREST_SHARE = 0.6

# What is left of a sample's weight when it shows someone in front.
HIDDEN = 0.02

# Boxes that agree to this share of their size are one person detected twice, and hide nothing.
TWIN = 0.1

LEAST_SAMPLES = 5


def torso_depths(depth: Floats, boxes: Floats) -> Floats:
    """Find each person's upper body.

    Args:
        depth: (rows, columns) metres, NaN for none.
        boxes: (n, 4) everyone in the frame, clipped to the image.

    Returns:
        (n, 3) the column and row of the body's middle, and its depth or NaN.
    """
    rows, columns = grid(boxes, ACROSS, DOWN)
    z = depth[rows, columns].reshape(len(boxes), len(WEIGHT))
    has_depth = z < 100
    z = np.where(has_depth, z, 0)
    bins, weight = (BINS_PER_UNIT * np.arcsinh(z / BIN_SCALE)).astype(np.intp), WEIGHT * has_depth
    first = _nearest_slab(bins, weight)
    hidden = _hidden(boxes, rows, columns, bins, first)
    if hidden is not None:
        first = _nearest_slab(bins, np.where(hidden, HIDDEN * weight, weight))

    body = has_depth & _in_slab(bins, first)
    total = np.maximum((weight * body).sum(1), 1e-9)
    metres = np.where(body.sum(1) >= LEAST_SAMPLES, (weight * body * z).sum(1) / total, np.nan)

    # Samples that show something nearer, or nothing, may hide the body: they pull to the box's middle.
    unseen = ~has_depth | (bins < first[:, None])
    extent = (body + unseen * WEIGHT).reshape(len(boxes), len(DOWN), len(ACROSS))
    extent /= np.maximum(extent.sum((1, 2), keepdims=True), 1e-9)
    return np.column_stack([(extent * columns).sum((1, 2)), (extent * rows).sum((1, 2)), metres])


def _in_slab(bins: Ints, first: Ints) -> Bools:
    return (bins >= first[:, None]) & (bins < first[:, None] + SLAB)


def _nearest_slab(bins: Ints, weight: Floats) -> Ints:
    """For each box, the first bin of the heaviest slab around the nearest one that is heavy enough."""
    n, size = len(bins), int(bins.max(initial=0)) + 2 * SLAB + 1
    flat = (bins + 1 + size * np.arange(n)[:, None]).ravel()
    total = np.bincount(flat, weight.ravel(), n * size).reshape(n, size).cumsum(1)
    mass = total[:, SLAB:] - total[:, :-SLAB]
    nearest = (mass >= NEAREST_SHARE * mass.max(1, keepdims=True)).argmax(1)
    return nearest + mass[np.arange(n)[:, None], nearest[:, None] + np.arange(SLAB)].argmax(1)


def _hidden(boxes: Floats, rows: Ints, columns: Ints, bins: Ints, first: Ints) -> Bools | None:
    """The samples that lie in the box of someone in front, and at that person's depth. None if none can.

    Whoever is nearer has their feet lower in the image; where the image cuts both off, they look larger.
    """
    left, top, width, height = boxes.T
    nearness = top + height + 0.01 * np.sqrt(width * height)
    meet = (left[:, None] < left + width) & (top[:, None] < top + height)
    is_twin = (np.abs(boxes[:, None] - boxes) < TWIN * boxes[:, [2, 3, 2, 3]]).all(2)
    behind, front = np.nonzero(meet & meet.T & ~is_twin & (nearness[:, None] < nearness))
    if not len(behind):
        return None
    x, y, w, h = boxes[front].T[..., None, None]
    inside = (np.abs(columns[behind] - x - w / 2) <= 0.55 * w) & (
        np.abs(rows[behind] - y - h / 2) <= 0.55 * h
    )
    same_depth = np.abs(bins[behind] - first[front, None] - SLAB // 2) <= SLAB - 3
    shown = inside.reshape(len(behind), -1) & same_depth
    hidden = np.zeros(bins.shape, bool)
    starts = np.flatnonzero(np.diff(behind, prepend=-1))
    hidden[behind[starts]] = np.logical_or.reduceat(shown, starts)
    return hidden
