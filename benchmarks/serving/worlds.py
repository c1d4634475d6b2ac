"""Observations and queries of any size for each kind."""

import numpy as np

from services.simulate import arm, crowds, floors, series, terrain, walkers

QUERY = {
    "hypertime": "predict",
    "presence": "predict",
    "terrain": "query",
    "occupancy": "query",
    "lidar": "classify",
    "pedestrians": "analyze",
}
ASKED = {
    "hypertime": ("t",),
    "presence": ("t", "x", "y"),
    "terrain": ("x", "y"),
    "occupancy": ("x", "y"),
    "lidar": ("t", "q", "ranges"),
    "pedestrians": ("id", "t", "x", "y"),
}
SETTINGS = {"lidar": {"range_max": arm.RANGE_MAX}}


def _tracks(rows, seed):
    people = rows // 60 + 10
    return walkers.as_columns(walkers.shop(np.random.default_rng(seed), people).tracks, series.START)


def _detections(rows, seed):
    hours = crowds.opening_hours(14)
    usual = len(crowds.lobby().observe(hours, seed)["t"])
    return crowds.lobby(busy=max(1.1 * rows, 1000) / usual).observe(hours, seed)


WORLDS = {
    "hypertime": lambda rows, seed: series.door().observe(series.visits(56, rows, seed), seed),
    "presence": _detections,
    "terrain": lambda rows, seed: terrain.open_country(seed, rows).columns,
    "occupancy": lambda rows, seed: floors.warehouse_patrol(seed, rows // 300 + 2),
    "lidar": lambda rows, seed: arm.record(rows / 16 + 1, seed).frames,
    "pedestrians": _tracks,
}


def observations(kind, rows, seed):
    """Up to `rows` rows."""
    return {name: column[:rows] for name, column in WORLDS[kind](rows, seed).items()}


def question(kind, rows, seed):
    """A query of up to `rows` rows, about the world that `observations` gives for the seed."""
    seen = observations(kind, max(rows, 1000), seed)
    columns = {name: seen[name][:rows] for name in ASKED[kind]}
    if kind in ("hypertime", "presence"):
        columns["t"] = columns["t"] + 70 * 86400
    return columns
