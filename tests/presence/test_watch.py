"""The hours watched, against a count taken one minute and one cell at a time."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path
from numpy.testing import assert_allclose

from services.presence import watch as watching
from services.presence.grid import Grid
from services.presence.site import Site
from services.presence.spells import joined, polygons, spells_of
from services.presence.watch import BIN, watch_site

START = 1_700_000_100.0
GRID = Grid(500_000.0, 5_000_000.0, 0.25, 42, 34)
CORNER = np.array([GRID.west, GRID.south])
ROOM = CORNER + np.array([(0.3, 0.3), (10.2, 0.3), (10.2, 8.2), (0.3, 8.2)])


def spell(first_minute, last_minute, polygon, adds=False):
    return spells_of(
        np.array([START + 60 * first_minute]), np.array([START + 60 * last_minute]), polygon, adds
    )


def site(spells, t=(START + 1,), places=((5, 4),)):
    x, y = (CORNER + places).T
    return Site(GRID, np.array(t), x, y, np.ones(len(t)), joined(spells), 0)


def star(rng):
    """Seldom convex."""
    corners = rng.integers(3, 12)
    angles = (np.arange(corners) + rng.uniform(0, 0.9, corners)) * 2 * np.pi / corners
    z = complex(*rng.uniform(3.5, 5, 2)) + rng.uniform(0.5, 3, corners) * np.exp(1j * angles)
    return CORNER + np.column_stack([z.real, z.imag])


@given(st.integers(0, 10**6))
def test_overlapping_spells_count_once_and_cameras_add_up(seed):
    rng = np.random.default_rng(seed)
    shapes = [star(rng) for _ in range(4)]
    drawn = [(0, 1, ROOM, False)]
    for first in rng.integers(0, 50, 8):
        drawn.append((first, first + rng.integers(1, 40), shapes[rng.integers(4)], rng.random() < 0.3))
    watch, _ = watch_site(site([spell(*each) for each in drawn]))

    centres = np.column_stack(GRID.centres(np.arange(GRID.size)))
    once, cameras = np.zeros((90, GRID.size), bool), np.zeros((90, GRID.size))
    for first, last, polygon, adds in drawn:
        (cameras if adds else once)[first:last] += Path(polygon - CORNER).contains_points(centres - CORNER)
    hours = ((once + cameras) / 60).reshape(6, 15, -1).sum(1)[((watch.t - START) // BIN).astype(int)]
    assert hours.sum() == pytest.approx((once + cameras).sum() / 60)
    assert_allclose(watch.over_time(np.eye(len(watch.t))), hours, atol=1e-9)
    some = np.sort(rng.permutation(GRID.size)[:50])
    assert_allclose(watch.over_time(np.eye(len(watch.t)), some), hours[:, some], atol=1e-9)
    maps = rng.random((2, GRID.size))
    assert_allclose(watch.over_space(maps), hours @ maps.T, atol=1e-9)


@given(st.integers(0, 10**6))
def test_a_polygon_comes_back_as_it_was_stored(seed):
    rng = np.random.default_rng(seed)
    given_polygons = [star(rng), None, star(rng)]
    found = polygons(joined([spell(0, 1, polygon) for polygon in given_polygons]))
    assert [p if p is None else p.tolist() for p in found] == [
        p if p is None else p.tolist() for p in given_polygons
    ]


def test_detections_out_of_view_are_ignored_but_one_at_the_last_instant_counts():
    west = CORNER + np.array([(0.3, 0.3), (5, 0.3), (5, 8), (0.3, 8)])
    times = START + np.array([10, 20, 900, 901])
    watch, seen = watch_site(site([spell(0, 15, west)], times, [(2, 2), (8, 2), (2, 2), (2, 2)]))
    assert (seen.counts.sum(), watch.ignored) == (2, 2)


def test_a_sample_of_the_views_gives_the_same_rate(monkeypatch):
    monkeypatch.setattr(watching, "MAX_RUNS", 10_000)
    rng = np.random.default_rng(0)
    spells = [spell(minute, minute + 1, star(rng)) for minute in range(2000)]
    t = START + np.sort(rng.uniform(0, 2000 * 60, 100_000))
    watch, seen = watch_site(site(spells, t, rng.uniform(0.25, 8.25, (len(t), 2))))
    assert 0.1 < watch.sampled < 0.4
    area_hours = watch.over_space(np.full((1, GRID.size), GRID.cell**2)).sum()
    assert seen.counts.sum() / area_hours == pytest.approx(len(t) / 64 / (2000 / 60), rel=0.05)
