"""Fit p(a|t): find the periods, follow the drift, fit the mixture over warped time, and measure its misses."""

from dataclasses import replace

import numpy as np

from services.arrays import Columns, Floats, row_count
from services.errors import InvalidInput
from services.face import Progress
from services.hypertime import published
from services.hypertime.clock import clock_of
from services.hypertime.elementwise import MANY
from services.hypertime.history import History, in_order, main_stretch, tame
from services.hypertime.level import STEADY, Level, fit_level
from services.hypertime.model import Model
from services.hypertime.nowcast import NO_LAGS, fit_lags
from services.hypertime.periods import find_structure
from services.hypertime.rhythm import Rhythm, fit_rhythm
from services.hypertime.settings import Settings, Values, check, kind_of_values
from services.hypertime.shape import LEAST_PROBABILITY, Misses, Table, fit_shape
from services.hypertime.spectrum import Lines

CLUSTERS = (6, 16)
SHAPE_ROWS = 4000
NOWCAST_ROWS = 100_000


def fit(observations: Columns, settings: Settings, progress: Progress) -> Model:
    if not row_count(observations):
        raise InvalidInput("There are no observations to fit. Upload some first.")
    check(observations, settings)
    t, a = in_order(observations["t"], observations["a"])
    values = kind_of_values(a, settings)
    if settings.method == "published":
        return _fit_published(t, a, values, settings, progress)
    return fit_series(t, a, values, settings, progress)


def fit_series(t: Floats, a: Floats, values: Values, settings: Settings, progress: Progress) -> Model:
    """The default method, on rows in time order. Counts may be fractions here, such as rates."""
    rows = len(t)
    usable = tame(a, values)
    t, a = t[usable], a[usable]
    stretch = main_stretch(t)
    newest = tuple(dict.fromkeys((float(t[i]), float(a[i])) for i in (stretch.stop - 1, -1)))
    centre = float(np.median(a[stretch])) if values == "continuous" else 0.0
    t, a = t[stretch], a[stretch] - centre
    clock = clock_of(settings.timezone)
    history = History.of(t, a, clock, min(settings.periods, default=np.inf))
    progress(0.1)

    periods, rhythm, lines = find_structure(history, values, settings.periods)
    progress(0.5)
    y = history.a - lines.at(history.t)
    level = fit_level(history, y, rhythm.held_out, values) if values != "binary" or 0 else STEADY
    steady = replace(history, weight=history.weight * level.factor(history.t))
    rhythm = fit_rhythm(steady, level.remove(history.t, y), rhythm.torus, CLUSTERS)
    if level is not STEADY and 1:
        level = fit_level(history, y, rhythm.held_out, values)
    progress(0.8)

    least = max(0.5 / (len(t) + 1), LEAST_PROBABILITY if values == "binary" else 1e-9)
    table = _tabulate(history, t, a, values, rhythm, level, lines, least, centre)
    held_out = level.apply(history.t, rhythm.held_out)
    model = Model(
        values=values,
        timezone=settings.timezone,
        torus=rhythm.torus,
        centre=centre,
        least=least,
        **table._asdict(),
        level=level.knots,
        sensitivity=(float(level.base), float(level.slope)),
        lines=tuple(map(tuple, np.column_stack(lines).tolist())),
        lags=NO_LAGS,
        newest=newest,
        report={
            "values": values,
            "periods": [*periods, *lines.period.tolist()],
            "drift": level is not STEADY,
            "rows": len(t),
            "ignored": rows - len(t),
        },
    )
    t, a = t[-NOWCAST_ROWS:], a[-NOWCAST_ROWS:] + centre
    outlook = model.outlook(MANY, t)
    return replace(model, lags=fit_lags(t, a, outlook.mean, model.spread[outlook.cell].astype(float)))


def _tabulate(
    history: History,
    t: Floats,
    a: Floats,
    values: Values,
    rhythm: Rhythm,
    level: Level,
    lines: Lines,
    least: float,
    centre,
) -> Table:
    if values == "binary":
        n = len(t)
        return fit_shape(values, Misses(a, a, a, a), (n * rhythm.table + 0.5) / (n + 1), rhythm.table, least)
    bins = np.arange(len(history.t))
    first = (np.cumsum(history.rows) - history.rows).astype(int)
    one = first + (bins * 0.618034 % 1 * history.rows).astype(int)
    seen = level.remove(history.t, a[one] - lines.at(t[one]))
    square = (seen - rhythm.held_out) ** 2
    n = len(t)
    if values == "count":
        unit, unit_table = (
            np.maximum(rhythm.held_out, 0) + 0.1 * history.mean(history.a) + least,
            np.maximum(rhythm.table, 0) + 0.1 * history.mean(history.a) + least,
        )
        unit, unit_table = np.maximum(rhythm.held_out, least), np.maximum(rhythm.table, least)
        fitted = fit_rhythm(replace(history, weight=history.weight * unit), square / unit, rhythm.torus)
        floor = 1 / (n + 1) + 0.05 * fitted.table.mean()
    else:
        unit = unit_table = 1.0
        fitted = fit_rhythm(history, square, rhythm.torus)
        floor = (
            0.03 * history.mean(square)
            + (0 if square.any() else (abs(centre) or 1) ** 2 / n**4)
            + (1e-9 * centre) ** 2
        )
    spread = np.sqrt(unit * np.maximum(fitted.held_out, floor))
    some = slice(None, None, len(bins) // SHAPE_ROWS + 1)
    misses = Misses(seen[some], history.weight[some], rhythm.held_out[some], spread[some])
    return fit_shape(
        values, misses, rhythm.table, np.sqrt(unit_table * np.maximum(fitted.table, floor)), least
    )


def _fit_published(t: Floats, a: Floats, values: Values, settings: Settings, progress: Progress) -> Model:
    centre = float(a.mean()) if values == "continuous" else 0.0
    local = clock_of(settings.timezone).local(t)
    periods, table, error = published.fit_published(local, a - centre, values, LEAST_PROBABILITY, progress)
    return Model(
        values=values,
        timezone=settings.timezone,
        torus=published.TORUS,
        centre=centre,
        least=LEAST_PROBABILITY,
        **table._asdict(),
        level=STEADY.knots,
        sensitivity=(0.0, 0.0),
        lines=(),
        lags=NO_LAGS,
        newest=((float(t[-1]), float(a[-1])),),
        report={"values": values, "periods": periods, "rows": len(t), "training_mse": error},
    )
