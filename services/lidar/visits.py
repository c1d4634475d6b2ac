"""Visitors in the training log, found by comparing passes through the same pose."""

import numpy as np
from scipy.spatial import KDTree

from services.arrays import Bools, Floats, Ints
from services.lidar.alarm import runs
from services.lidar.frames import Frames
from services.lidar.network import Scaling

# The log is cut into this many parts, each of which can bear witness to what a pose usually shows.
PARTS, LEAST_WITNESSES = 30, 3
# A witness is this near in scaled joint positions, and this many seconds away, so not the same visit.
SAME_POSE, APART = 0.35, 8.0
NEARBY = 3 * SAME_POSE
# A visitor reads shorter than every witness by this many metres and this share.
MARGIN, MARGIN_SHARE = 0.05, 0.1
LEAST_FRAMES, LEAST_SECONDS = 3, 0.5


def find_visits(log: Frames) -> Bools:
    """(n, channels): lasting runs of readings that every other pass through their pose contradicts.

    Where the arm never came back, a visitor cannot be told from a surface, and none is reported.
    """
    x = Scaling.of(log.q)(log.q)
    nearest_seen, witnesses = np.full(log.y.shape, np.inf), np.zeros(len(log), int)
    for part in np.array_split(np.arange(len(log)), PARTS):
        part = part[:: 1 + len(part) // 500]
        distance, index = KDTree(x[part]).query(x, distance_upper_bound=SAME_POSE)
        witness = part[np.minimum(index, len(part) - 1)]
        valid = np.isfinite(distance) & (np.abs(log.t[witness] - log.t) > APART)
        nearest_seen[valid] = np.minimum(nearest_seen[valid], log.y[witness[valid]])
        witnesses += valid
    short = (log.y < (1 - MARGIN_SHARE) * nearest_seen - MARGIN) & (witnesses > 0)[:, None]
    visits = np.zeros_like(short)
    for channel, start, end in zip(*runs(_bridged(short)), strict=True):
        y, proven = log.y[:, channel], start + np.flatnonzero(witnesses[start:end] >= LEAST_WITNESSES)
        lasting = len(proven) >= LEAST_FRAMES and np.ptp(log.t[proven]) >= LEAST_SECONDS
        if lasting and not _seen_nearby(x, log.t, y, proven):
            # The visit may have gone on at poses without a witness, for as long as the range stayed like it.
            near = np.arange(*np.searchsorted(log.t, [log.t[start] - APART, log.t[end - 1] + APART]))
            alike = np.abs(y[near] - np.median(y[proven])) < 2 * MARGIN + np.ptp(y[proven]) / 2
            possible = short[near, channel] | alike & (witnesses[near] < LEAST_WITNESSES)
            _, firsts, ends = runs(_bridged(possible[:, None]))
            run = np.searchsorted(ends, proven[0] - near[0], "right").clip(max=len(ends) - 1)
            visits[near[firsts[run] : ends[run]], channel] = True
    return visits


def _seen_nearby(x: Floats, t: Floats, y: Floats, rows: Ints) -> bool:
    """Whether other passes read this range at poses a little farther off: the edge of a surface, seldom hit."""
    seen = [
        (np.abs(y - y[row]) < MARGIN)
        & (np.abs(t - t[row]) > APART)
        & (((x - x[row]) ** 2).sum(1) < NEARBY**2)
        for row in rows[:: 1 + len(rows) // 8]
    ]
    return bool(np.any(seen, 1).mean() > 0.5)


def _bridged(flags: Bools) -> Bools:
    """Close gaps of one frame, which a drop-out leaves."""
    closed = flags.copy()
    closed[1:-1] |= flags[:-2] & flags[2:]
    return closed
