"""Find branches, eaves and table tops: points with seen ground under them and headroom in between."""

import numpy as np

from services.arrays import Bools, Floats, Ints
from services.rmm.sparse import Sites, box, floor_index, with_blank
from services.rmm.terrain.cloud import Cloud

# A column is this many point spacings wide, so that it holds some of the ground under it.
COLUMN_SPACINGS = 2.5
# Where the cloud thins out, the columns double until they reach this many metres.
WIDEST_COLUMN = 1.0
# Of the eight directions from a column, this many must hold points for it to be judged.
LEAST_DIRECTIONS = 7

_DIRECTIONS = np.delete(box(-1, 1, 2), 4, 0)


def overhanging(cloud: Cloud, clearance: float) -> Bools:
    """Which points have ground more than `clearance` below them in every direction.

    The top of a box has ground beside it but not on all sides, and a post is joined to the ground.
    """
    points = cloud.points
    hanging, unsure = np.zeros(len(points), bool), np.ones(len(points), bool)
    if not (cloud.drop > clearance).any():
        return hanging
    width = COLUMN_SPACINGS * cloud.spacing
    while unsure.any() and width <= WIDEST_COLUMN:
        columns, column = Sites.group(floor_index(points[:, :2] / width))
        top = _standing_top(points[:, 2], column, clearance)
        padded = with_blank(top, np.nan)
        beside = np.fmin(*(padded[columns.around(columns.points, n * _DIRECTIONS)] for n in (1, 2)))
        judged = (~np.isnan(beside)).sum(1) >= LEAST_DIRECTIONS
        # NaN, with no neighbour at all, compares as false below.
        floor = np.fmax.reduce(beside, 1)
        bottom = np.full(len(columns), np.inf)
        np.minimum.at(bottom, column, points[:, 2])

        z = points[:, 2]
        afloat = (z > top[column]) | (bottom > floor + clearance)[column]
        found = afloat & (z > floor[column] + clearance)
        # At the cloud's rim no width will do, so there a point's own column has the last word.
        last = 2 * width > WIDEST_COLUMN
        hanging |= unsure & found & (judged[column] | (last & (z > top[column])))
        # A wider column may yet find ground all round a thick crown, but must see it under the point too.
        hanging |= ~unsure & found & (z > top[column]) & _has_hanging(hanging, column)
        unsure &= ~judged[column]
        width *= 2
    return hanging


def _has_hanging(hanging: Bools, column: Ints) -> Bools:
    return (np.bincount(column, hanging) > 0)[column]


def _standing_top(z: Floats, column: Ints, clearance: float) -> Floats:
    """For each column, how high its points reach from the lowest before the first gap of `clearance`."""
    top = np.full(column.max() + 1, np.inf)
    np.minimum.at(top, column, z)
    while len(z):
        joined = z <= top[column] + clearance
        grew = np.bincount(column[joined], minlength=len(top)) > 0
        np.maximum.at(top, column[joined], z[joined])
        left = ~joined & grew[column]
        z, column = z[left], column[left]
    return top
