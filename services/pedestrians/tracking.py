"""Stable identities for detections, from motion and appearance.

Detections are matched in order of confidence, as in ByteTrack (Zhang et al., 2022), and weighed by their
looks, as in Deep SORT (Wojke et al., 2017). Everything is timed in seconds, so any frame rate will do.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from services.arrays import Bools, Floats, Ints
from services.pedestrians.settings import TRACK_TIMEOUT

GivenId = int | str

# The columns of `Tracker.table`. A box is its centre, width and height; VELOCITY is that of the centre.
# [[A, B], [B, C]] is the covariance of position and velocity, in box heights. VARIETY is how much the
# person's look usually changes.
KEY, SEEN, EVIDENCE, ON_MAP, VARIETY, A, B, C = range(8)
CENTRE, SIZE, BOX, VELOCITY = slice(8, 10), slice(10, 12), slice(8, 12), slice(12, 14)
COLUMNS = 14

# The Kalman filter, in box heights: a measurement's variance, and the acceleration noise per s³.
VARIANCE, AGILITY = 0.01, 0.5

# Boxes are grown by this factor before they are overlapped, which bridges the steps of a low frame rate.
GROWTH = 1.3

# The overlap that a match needs: for a confident detection, a doubtful one, and an unconfirmed track.
CONFIDENT = 0.7
LEAST_OVERLAP, LEAST_OVERLAP_IN_DOUBT, LEAST_OVERLAP_TO_CONFIRM = 0.2, 0.4, 0.3

# Each sighting adds its score's log odds over those of LEAST_SCORE. So two confident sightings confirm a
# track, a timid detector needs a few more, and no single one is enough.
LEAST_SCORE, CONFIRMED, MOST_EVIDENCE = 0.4, 5.0, 3.5

# A look is alike within this many times the track's usual cosine distance.
ALIKE, FIRST_VARIETY, LEAST_VARIETY = 3.0, 0.1, 0.01

# Someone who looks alike is found again this many box heights per second from where they were lost.
WALKING_SPEED = 1.0


@dataclass(frozen=True)
class Detections:
    """The people in one frame.

    Attributes:
        boxes: (n, 4) left, top, width and height.
        on_map: (n,) whether the box is a square on the ground, and not in the image.
        names: The ids that the caller gave, which are followed as they are.
        looks: (n, d) unit vectors, or zeros for not known.
    """

    boxes: Floats
    scores: Floats
    on_map: Bools
    names: list[GivenId | None]
    looks: Floats


@dataclass(frozen=True)
class Matches:
    """For each detection, its track's key or 0 while it is not confirmed, and its filtered box."""

    keys: Ints
    boxes: Floats


@dataclass(frozen=True)
class Tracker:
    """The open tracks, one row each. Keys count up from 1, and are never used twice."""

    table: Floats = field(default_factory=lambda: np.zeros((0, COLUMNS)))
    looks: Floats = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    names: list[GivenId | None] = field(default_factory=list)
    last_key: int = 0

    def only(self, kept: Bools) -> Self:
        names = [name for name, is_kept in zip(self.names, kept.tolist(), strict=True) if is_kept]
        return type(self)(self.table[kept], self.looks[kept], names, self.last_key)

    def step(self, t: float, found: Detections) -> tuple[Self, Matches]:
        tracks = self.only(t - self.table[:, SEEN] <= TRACK_TIMEOUT)
        if found.looks.shape[1] not in (0, tracks.looks.shape[1]):
            tracks = replace(tracks, looks=np.zeros((len(tracks.names), found.looks.shape[1]), np.float32))
        boxes = np.hstack([found.boxes[:, :2] + found.boxes[:, 2:] / 2, found.boxes[:, 2:]])
        rows = tracks._match(t, boxes, found)

        matched = np.flatnonzero(rows >= 0)
        tracks._correct(rows[matched], t, boxes[matched], found.looks[matched])
        is_named = np.array([name is not None for name in found.names], bool)
        born = np.flatnonzero((rows < 0) & (is_named | (found.scores > LEAST_SCORE)))
        if len(born):
            rows[born] = len(tracks.names) + np.arange(len(born))
            tracks = tracks._with(t, boxes[born], found, born)

        seen, table = np.flatnonzero(rows >= 0), tracks.table
        table[rows[seen], EVIDENCE] += np.where(is_named, CONFIRMED, _evidence(found.scores))[seen]
        fresh = np.flatnonzero((table[:, KEY] == 0) & (table[:, EVIDENCE] >= CONFIRMED))
        table[fresh, KEY] = self.last_key + 1 + np.arange(len(fresh))
        keys = np.zeros(len(rows), int)
        keys[seen], boxes[seen] = table[rows[seen], KEY], table[rows[seen], BOX]
        boxes[:, :2] -= boxes[:, 2:] / 2

        # An unconfirmed track that misses a frame was a ghost.
        tracks = tracks.only((table[:, KEY] > 0) | (table[:, SEEN] == t))
        return replace(tracks, last_key=self.last_key + len(fresh)), Matches(keys, boxes)

    def _match(self, t: float, boxes: Floats, found: Detections) -> Ints:
        """The row of each detection's track, or -1."""
        from scipy.optimize import linear_sum_assignment

        table, dt = self.table, t - self.table[:, SEEN, None]
        overlap = _overlap(table[:, CENTRE] + table[:, VELOCITY] * dt, table[:, SIZE], boxes)
        preference = 1 / (1 + 0.5 * dt)
        if found.looks.shape[1] and len(table):
            overlap, preference = self._weigh_looks(overlap, preference, dt, boxes, found.looks)
        overlap *= table[:, ON_MAP, None] == found.on_map

        rows = np.full(len(boxes), -1)
        named = {name: row for row, name in enumerate(self.names) if name is not None}
        overlap[list(named.values())] = 0
        for i, name in enumerate(found.names):
            if name is not None:
                rows[i], overlap[:, i] = named.get(name, -1), 0

        is_confirmed, is_confident = table[:, KEY, None] > 0, found.scores >= CONFIDENT
        for eligible, least in (
            (is_confirmed & is_confident, LEAST_OVERLAP),
            (is_confirmed, LEAST_OVERLAP_IN_DOUBT),
            (~is_confirmed, LEAST_OVERLAP_TO_CONFIRM),
        ):
            gain = overlap * preference * (eligible & (overlap >= least))
            if gain.any():
                i, j = linear_sum_assignment(gain, maximize=True)
                is_match = gain[i, j] > 0
                i, j = i[is_match], j[is_match]
                rows[j], overlap[i], overlap[:, j] = i, 0, 0
        return rows

    def _weigh_looks(
        self, overlap: Floats, preference: Floats, dt: Floats, boxes: Floats, looks: Floats
    ) -> tuple[Floats, Floats]:
        """Prefer who looks alike, search wider for them, and keep a lost track from who does not."""
        table = self.table
        is_known = np.outer(self.looks.any(axis=1), looks.any(axis=1))
        strangeness = (1 - self.looks @ looks.T) / (ALIKE * table[:, VARIETY, None])
        gap = np.linalg.norm(table[:, None, CENTRE] - boxes[:, :2], axis=2) / boxes[:, 3]
        is_back = is_known & (strangeness < 1) & (gap < 0.3 + WALKING_SPEED * dt)
        overlap = np.maximum(overlap, is_back * LEAST_OVERLAP * (1 + 0.1 / (1 + gap)))
        overlap[is_known & (strangeness > 3) & (dt > max(dt.min(), 0.3))] = 0
        return overlap, preference * np.where(is_known, 0.05 + 1 / (1 + strangeness**2), 0.5)

    def _correct(self, rows: Ints, t: float, boxes: Floats, looks: Floats) -> None:
        """One Kalman step for each of these rows, in place."""
        table = self.table[rows]
        dt, a, b, c = t - table[:, SEEN], table[:, A], table[:, B], table[:, C]
        q = AGILITY * dt
        a, b = a + dt * (2 * b + dt * (c + q / 3)), b + dt * (c + q / 2)
        s = a + VARIANCE
        table[:, CENTRE] += table[:, VELOCITY] * dt[:, None]
        innovation = (boxes - table[:, BOX]) / s[:, None]
        table[:, BOX] += a[:, None] * innovation
        table[:, VELOCITY] += b[:, None] * innovation[:, :2]
        table[:, SEEN], table[:, A], table[:, B], table[:, C] = (
            t,
            a * VARIANCE / s,
            b * VARIANCE / s,
            c + q - b * b / s,
        )
        if looks.shape[1]:
            before = self.looks[rows]
            change = np.where(
                before.any(axis=1) & looks.any(axis=1), 1 - (before * looks).sum(1), table[:, VARIETY]
            )

            # A look that is far off shows someone else in front, and must not rub off on the track.
            share = np.where(change < ALIKE * table[:, VARIETY], 0.15, 0.02)
            table[:, VARIETY] += share * (np.maximum(change, LEAST_VARIETY) - table[:, VARIETY])
            self.looks[rows] = normalised(before + share[:, None] * looks)
        self.table[rows] = table

    def _with(self, t: float, boxes: Floats, found: Detections, born: Ints) -> Self:
        table = np.zeros((len(born), COLUMNS))
        table[:, [SEEN, VARIETY, A, C]] = t, FIRST_VARIETY, VARIANCE, 1.0
        table[:, BOX], table[:, ON_MAP] = boxes, found.on_map[born]
        looks = np.zeros((len(born), self.looks.shape[1]), np.float32)
        looks[:, : found.looks.shape[1]] = found.looks[born]
        names = self.names + [found.names[i] for i in born]
        return type(self)(
            np.vstack([self.table, table]), np.vstack([self.looks, looks]), names, self.last_key
        )


def _overlap(centres: Floats, sizes: Floats, boxes: Floats) -> Floats:
    """(tracks, detections) intersection over union of the grown boxes, times the ratio of their heights."""
    own, other = sizes.T[..., None] * GROWTH, boxes.T[2:, None] * GROWTH
    smaller = np.minimum(own, other)
    shared = np.minimum((own + other) / 2 - np.abs(centres.T[..., None] - boxes.T[:2, None]), smaller)
    np.maximum(shared, 0, out=shared)
    area = shared[0] * shared[1]
    return area / (own[0] * own[1] + other[0] * other[1] - area) * smaller[1] / np.maximum(own[1], other[1])


def _evidence(scores: Floats) -> Floats:
    odds = (scores + 1e-6) / (1 + 1e-6 - scores) * (1 - LEAST_SCORE) / LEAST_SCORE
    return np.minimum(np.log(odds), MOST_EVIDENCE)


def normalised(looks: Floats) -> Floats:
    return (looks / np.maximum(np.linalg.norm(looks, axis=1, keepdims=True), 1e-30)).astype(np.float32)
