"""What a fit found, and how well it validated."""

from collections.abc import Callable

import numpy as np

from services.arrays import Bools, Floats
from services.face import Json
from services.lidar import clustering
from services.lidar.alarm import runs
from services.lidar.anomaly import Expectation
from services.lidar.detector import Detector
from services.lidar.frames import Frames
from services.lidar.log import Log
from services.lidar.model import Shape
from services.lidar.settings import LidarSettings

# With no false alarm in a log that would be allowed this many, the rate is kept with 95% confidence.
ALARMS_TO_SHOW_A_RATE = 3
LISTED_VISITS = 20


def log_report(log: Log, shape: Shape, settings: LidarSettings) -> Json:
    return {
        "method": settings.method,
        "frames": len(log),
        "minutes": round(log.minutes, 2),
        "frames_per_second": round(1 / log.period, 2),
        "joints": shape.joints,
        "sensors": shape.sensors,
        "depth_cells": settings.cells,
    }


def alarm_report(
    false_peaks: Floats, threshold: float, caught: Bools, visitor: Bools, log: Log, settings: LidarSettings
) -> Json:
    """`visitor` marks the readings of made-up visits, and `caught` those that raised an alarm."""
    found = [caught[start:end, channel].any() for channel, start, end in zip(*runs(visitor), strict=True)]
    needed = ALARMS_TO_SHOW_A_RATE / settings.false_alarms_per_minute
    report: Json = {
        "alarm_threshold": round(threshold, 2),
        "false_alarms_per_minute": round(int((false_peaks > threshold).sum()) / log.minutes, 3),
        "recall": round(float(np.mean(found)), 3) if found else None,
        "rate_shown": log.minutes >= needed,
    }
    if log.minutes < needed:
        report["rate_note"] = (
            f"The log is too short to show {settings.false_alarms_per_minute:g} false alarms a minute: that takes "
            f"{needed:.3g} minutes, and {log.minutes:.3g} were validated. The threshold is extrapolated."
        )
    return report


def sensor_report(
    detector: Detector,
    normal: Expectation,
    y: Floats,
    usual: Bools,
    frames: Frames,
    visits: Bools,
    settings: LidarSettings,
) -> Json:
    """`normal` is held out for the readings `y`, of which the `usual` count. `visits` go with `frames`."""
    sensors, returns = range(detector.sensors), usual & (y < settings.range_max_metres)

    def per_sensor(
        values: Floats | Bools, statistic: Callable[..., float], digits: int
    ) -> list[float | None]:
        return [
            round(float(statistic(values[returns[:, s], s])), digits) if returns[:, s].any() else None
            for s in sensors
        ]

    channel, start, end = runs(visits)
    return {
        "lag": detector.density.lag[: detector.sensors].round(3).tolist(),
        "return_share": returns[:, : detector.sensors].mean(0).round(3).tolist(),
        "range_error": per_sensor(settings.per_metre * np.abs(y - normal.expected), np.median, 4),
        "coverage": per_sensor((normal.low <= y) & (y <= normal.high), np.mean, 3),
        "body_radius": round(detector.selector.radius, 3) or None,
        "base_moves": clustering.base_moves(frames.q),
        "visits_left_out": len(channel),
        "visits": [
            {
                "sensor": int(channel[i]),
                "start": float(frames.t[start[i]]),
                "end": float(frames.t[end[i] - 1]),
            }
            for i in np.argsort(start, kind="stable")[:LISTED_VISITS]
        ],
    }
