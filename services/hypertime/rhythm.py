"""The mean over warped time, as a blend of mixtures that is weighed on held-out days.

Two sorts of mixture take part. A kernel mixture has a cluster of one width on every cell of the torus, and
takes one FFT to fit. A Gaussian mixture has fewer clusters, which EM moves and shapes to fit sharp edges.

Tables here are (folds + 1, cells): a row fitted without each fold, and a last one fitted on everything.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.optimize import nnls

from services.arrays import Floats, Ints
from services.hypertime.clock import DAY, WEEK
from services.hypertime.elementwise import MANY
from services.hypertime.history import FOLDS, History, run_numbers
from services.hypertime.mixture import condition, fit_mixture
from services.hypertime.warp import Circle, Torus, cell_count, follows_wall_clock, hypertime, locate

MAX_CELLS = 16_384
# Kernel widths, as shares of a turn: from three hours down to five minutes on the daily circle.
WIDTHS = (1 / 8, 1 / 20, 1 / 48, 1 / 120, 1 / 288)
# Unix day 0 was a Thursday.
WEEKEND = np.isin(np.arange(7), (2, 3))


@dataclass(frozen=True)
class Rhythm:
    """A fitted mean.

    Attributes:
        table: (cells,) fitted on everything.
        held_out: (bins,) each bin's prediction from the other folds.
        error: The weighted mean square of what those miss.
    """

    torus: Torus
    table: Floats
    held_out: Floats
    error: float


class Sums(NamedTuple):
    """Tables of the weight in each cell, and of the weighted sum of its values."""

    weight: Floats
    total: Floats


def lay_out(history: History, periods: list[float]) -> Torus:
    """Choose the cells of each circle. A week takes the place of the day, so it must come last."""
    turning = [period for period in periods if period != WEEK]
    if WEEK in periods and DAY not in periods:
        turning.append(DAY)
    room = (MAX_CELLS / (7 if WEEK in periods else 1)) ** (1 / max(len(turning), 1))
    most = min(room, 288 if len(history.t) > 5000 else 96)
    torus = [_circle(history, period, most) for period in turning]
    if WEEK in periods:
        torus[-1] = torus[-1]._replace(period=WEEK, cells=7 * torus[-1].cells)
    return tuple(torus)


def _circle(history: History, period: float, most: float) -> Circle:
    """Samples that keep to a timetable, such as on the hour, get one cell each and none in between."""
    local = follows_wall_clock(period)
    turns = (history.local if local else history.t)[:: len(history.t) // 300 + 1] / period % 1
    choices = [cells for cells in (1, 2, 3, 4, 6, 8, 12, 24, 48, 96, 288) if cells <= most]
    for cells in choices:
        resultant = np.exp(2j * np.pi * cells * turns).mean()
        if np.sqrt(2 * abs(1 - abs(resultant))) / (2 * np.pi * cells) < 0.001 and abs(resultant) > 0.9:
            origin = round(np.angle(resultant) / (2 * np.pi * cells) * period, 6)
            return Circle(period, cells, float(origin), local)
    return Circle(period, choices[-1], period / choices[-1] / 2, local)


def fit_rhythm(history: History, y: Floats, torus: Torus, clusters: tuple[int, ...] = ()) -> Rhythm:
    """Add one circle at a time, each time blending the mean so far with mixtures that use the new circle.

    Args:
        y: (bins,) the values.
        clusters: Gaussian mixtures of these sizes join the last blend.
    """
    cell, _ = locate(MANY, torus, history.t, history.local)
    fold = _folds(history, torus)
    stages = _stages(torus)
    sums, _ = _sums(history, y, cell * 0, fold, 1)
    table = sums.total / sums.weight
    for stage in stages:
        cells = cell_count(stage)
        sums, held = _sums(history, y, cell % cells, fold, cells)
        parent = np.tile(table, cells // table.shape[1])
        members = [parent, *_kernel_mixtures(stage, sums, parent, history.weight.sum() / history.rows.sum())]
        if stage is stages[-1]:
            members += [_gaussian_mixture(stage, sums, k) for k in clusters]
        table = _blend(np.array(members), held, history, y, cell % cells, fold)
    held_out = table[fold, cell]
    return Rhythm(torus, table[-1], held_out, history.mean((y - held_out) ** 2))


def independent_bins(history: History, residual: Floats) -> float:
    """How many independent bins the residual is worth, judged by how its sums over short spells scatter."""
    w = history.weight
    spell = run_numbers((history.t - history.t[0]) // (min(DAY / 8, history.span / 24) or 1.0))
    weighted = w * (residual - history.mean(residual))
    scatter = max(np.sum(np.bincount(spell, weighted) ** 2), weighted @ weighted)
    return float(w.sum() * (weighted @ residual) / scatter) if scatter > 0 else float(len(w))


def _folds(history: History, torus: Torus) -> Ints:
    """A circle longer than a week is judged on whole turns, or it would pass by following the drift."""
    longest = max((circle.period for circle in torus), default=0)
    return (history.block if longest <= WEEK else run_numbers((history.t - history.t[0]) // longest)) % FOLDS


def _stages(torus: Torus) -> list[Torus]:
    stages = [torus[: n + 1] for n in range(len(torus))]
    if torus and torus[-1].period == WEEK:
        stages.insert(-1, (*torus[:-1], _day_of(torus[-1])))
    return stages


def _day_of(week: Circle) -> Circle:
    return week._replace(period=DAY, cells=week.cells // 7)


def _sums(history: History, y: Floats, cell: Ints, fold: Ints, cells: int) -> tuple[Sums, Sums]:
    """The sums to fit each table's row on, and the (folds, cells) sums that were held out."""
    folds = fold.max() + 1
    held = [
        np.bincount(fold * cells + cell, column, folds * cells).reshape(folds, cells)
        for column in (history.weight, history.weight * y)
    ]
    others = np.vstack([1 - np.eye(folds) * (folds > 1), np.ones(folds)])
    return Sums(others @ held[0], others @ held[1]), Sums(*held)


def _kernel_mixtures(torus: Torus, sums: Sums, parent: Floats, row_weight: float) -> Iterator[Floats]:
    """Mixtures that fall back on the parent where they have few rows."""
    weekly = torus[-1].period == WEEK
    misfit = sums.total - sums.weight * parent
    if weekly:
        likeness = _weekday_likeness(sums, parent)
        floor = parent.min(1, keepdims=True)
        height = parent - floor
        smoother = _Smoother(torus, np.array([sums.weight, misfit, sums.total]))
        for width in WIDTHS[:4]:
            smooth = smoother(width)
            for alike in likeness:
                weight, total, raw = _across_weekdays(alike, smooth)
                prior = 1 * row_weight + 0.02 * weight.mean()
                yield parent + total / (weight + prior)
                if 1:
                    yield (raw + prior * parent) / (weight + prior)
        scaled = np.array([sums.weight * height, misfit]).reshape(2, len(parent), 7, -1).sum(-1)[..., None]
        for alike in likeness:
            expected, extra = alike @ scaled
            prior = row_weight * height.mean() + 1e-30
            yield parent + height * np.repeat(
                (extra / (expected + prior))[..., 0], parent.shape[1] // 7, axis=1
            )
        return
    smoother = _Smoother(torus, np.array([sums.weight, misfit]))
    for width in WIDTHS:
        weight, total = smoother(width)
        prior = 0.3 * row_weight + 0.01 * weight.mean()
        if len(torus) > 1:
            along = (-1, torus[-1].cells, cell_count(torus[:-1]))
            w, s = (x.reshape(along).sum(-1, keepdims=True) for x in (weight, total))
            yield parent + np.broadcast_to(s / (w + prior), (len(w), *along[1:])).reshape(parent.shape)
        # Each width corrects the one before, which undoes the flattening of peaks.
        refined = parent if width == WIDTHS[0] else refined
        left = _Smoother(torus, sums.total - sums.weight * refined)(width)
        refined = refined + left / (weight + prior)
        yield refined
        if 1 and width != WIDTHS[0]:
            yield parent + total / (weight + prior)


class _Smoother:
    """Circular convolution of tables with a Gaussian kernel of height 1, along every circle."""

    def __init__(self, torus: Torus, tables: Floats) -> None:
        self.torus, self.shape = torus[::-1], tables.shape
        self.sizes = [circle.cells for circle in self.torus]
        self.axes = list(range(-len(torus), 0))
        self.spectrum = fft.rfftn(tables.reshape(*tables.shape[:-1], *self.sizes), axes=self.axes)

    def __call__(self, width: float) -> Floats:
        kernel = np.ones(())
        for period, cells, _, _ in self.torus:
            steps = np.minimum(np.arange(cells), np.arange(cells, 0, -1))
            turns = steps / cells * (7 if period == WEEK else 1)
            kernel = np.multiply.outer(kernel, np.exp(-0.5 * np.minimum(turns / width, 10) ** 2))
        return fft.irfftn(self.spectrum * fft.rfftn(kernel), self.sizes, axes=self.axes).reshape(self.shape)


def _weekday_warp(sums: Sums) -> Floats:
    """(rows, 7) places from 0 to 1 for the weekdays, along the first principal axis of their profiles."""
    weight, total = (x.reshape(len(x), 7, -1) for x in sums)
    parts = np.arange(0, weight.shape[2], max(weight.shape[2] // 12, 1))
    weight, total = np.add.reduceat(weight, parts, axis=2), np.add.reduceat(total, parts, axis=2)
    profile = total.sum(1, keepdims=True) / (weight.sum(1, keepdims=True) + 1e-12)
    departure = (total - weight * profile) / (weight + 0.1 * weight.mean())
    axis = np.linalg.svd(departure, full_matrices=False)[0][..., 0]
    return (axis - axis.min(1, keepdims=True)) / (np.ptp(axis, axis=1, keepdims=True) + 1e-12)


def _weekday_likeness(sums: Sums, parent: Floats) -> list[Floats]:
    """(rows, 7, 7) ways for weekdays to share their rows: as weekend or not, by their warp, and not at all."""
    warp = _weekday_warp(sums)
    warped = np.exp(-0.5 * ((warp[:, :, None] - warp[:, None]) / 0.25) ** 2)
    return [(WEEKEND[:, None] == WEEKEND)[None] * 1.0, warped, np.eye(7)[None]]


def _across_weekdays(alike: Floats, tables: Floats) -> Floats:
    return (alike @ tables.reshape(*tables.shape[:-1], 7, -1)).reshape(tables.shape)


def _gaussian_mixture(torus: Torus, sums: Sums, clusters: int) -> Floats:
    rows, cells = sums.weight.shape
    weekly = torus[-1].period == WEEK
    circles = (*torus[:-1], _day_of(torus[-1])) if weekly else torus
    stride, columns = 1, []
    for circle in circles:
        columns.append(hypertime(np.arange(cells) // stride * 1.0, np.array([circle.cells])))
        stride *= circle.cells
    coordinates = np.broadcast_to(np.hstack(columns), (rows, cells, 2 * len(circles)))
    if weekly:
        coordinates = np.dstack([coordinates, np.repeat(2 * _weekday_warp(sums), cells // 7, axis=1)])
    centre = sums.total[-1].sum() / sums.weight[-1].sum()
    y = (sums.total - centre * sums.weight) / (sums.weight + 1e-12)
    scale = np.sqrt(np.average(y[-1] ** 2, weights=sums.weight[-1])) or 1.0
    seen = sums.weight[-1] > 0
    x, weight = np.dstack([y / scale, coordinates])[:, seen], sums.weight[:, seen]
    mixture = fit_mixture(x, weight, 0 * weight + 0.02, clusters, 6, 0.002, np.random.default_rng(clusters))
    share, mean, _ = condition(mixture, coordinates)
    table = centre + scale * (share * np.clip(mean, x[..., 0].min(), x[..., 0].max())).sum(1)
    table[-1] = table.mean(0)
    return table


def _blend(members: Floats, held: Sums, history: History, y: Floats, cell: Ints, fold: Ints) -> Floats:
    """Weigh (members, folds + 1, cells) tables by their held-out error, with weights that sum to 1.

    The fewer independent bins there are, the nearer the weights stay to equal.
    """
    seen = held.weight > 0
    weight = held.weight[seen]
    misses = (members[:, :-1][:, seen] - held.total[seen] / weight) * np.sqrt(weight / weight.sum())
    gram = misses @ misses.T
    residual = y - members[np.argmin(gram.diagonal())][fold, cell]
    variance = history.mean(residual**2) + 1e-9 * gram.max() + 1e-300
    # On weights that sum to 1, |weights|² differs by a constant from the squared distance to equal weights.
    gram = gram / variance + np.eye(len(gram)) * 10 / independent_bins(history, residual)
    # Scaled to sum to 1, the x ≥ 0 that minimises x·Gx − 2·sum(x) minimises x·Gx among those that do.
    root = np.linalg.cholesky(gram)
    shares = nnls(root.T, np.linalg.solve(root, np.ones(len(gram))))[0]
    return np.tensordot(shares / shares.sum(), members, 1)
