"""The unit that a header states, as in `height (mm)`, `x_ft` or `Time [ms]`."""

import math
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from app.formats.clock import LAST_SECOND
from app.formats.columns import Column
from app.formats.headers import key, shown
from services.arrays import Floats
from services.errors import InvalidInput

_METRE = "met(?:er|re)s?"
_FOOT = "(?:ft|foot|feet)"
_SECOND = "sec(?:ond)?s?"
_A_SECOND = rf"(?:[/_ ](?:per[_ ])?(?:s|{_SECOND}))?"
# Spellings, what they measure, and how many make a metre, a radian or a second.
_UNITS = (
    (f"m|{_METRE}", "length", 1.0),
    (f"mm|milli{_METRE}", "length", 1e3),
    (f"cm|centi{_METRE}", "length", 1e2),
    (f"dm|deci{_METRE}", "length", 1e1),
    (f"[uμ]m|micro{_METRE}|microns?", "length", 1e6),
    (f"km|kilo{_METRE}", "length", 1e-3),
    (f"{_FOOT}[ _-]?us|(?:us|(?:us[ _-]?)?survey)[ _-]?{_FOOT}", "length", 3937 / 1200),
    (f"(?:intl |international )?{_FOOT}", "length", 1 / 0.3048),
    ("in|inch(?:es)?", "length", 1 / 0.0254),
    ("yd|yards?", "length", 1 / 0.9144),
    ("px|pixels?", "pixels", 1.0),
    ("rad|radians?", "angle", 1.0),
    ("°|deg|degrees?", "angle", 180 / math.pi),
    (f"s|{_SECOND}", "time", 1.0),
    (f"ms|m{_SECOND}|millis|milli{_SECOND}", "time", 1e3),
    (f"[uμ](?:s|{_SECOND})|micros|micro{_SECOND}", "time", 1e6),
    (f"ns|n{_SECOND}|nanos|nano{_SECOND}", "time", 1e9),
    ("min|minutes?", "time", 1 / 60),
    ("h|hrs?|hours?", "time", 1 / 3600),
    ("d|days?", "time", 1 / 86_400),
)
# Outside brackets these are as likely to be words or labels, as in `x_in`, `t_min`, `x_foot` and `start_hour`.
_ONLY_IN_BRACKETS = r"in|foot|yard|min|minute|h|hr|hour|d|day"
# Before another word these are none, as in `x (foot point)` and `x (yard frame)`.
_ONLY_ALONE = r"foot|yard"
# As in `DEM 50 cm`.
_AMOUNT = re.compile(r"(?<![^\s_-])[\d.,]+[\s_-][^\W\d_]+\s*$")
_MEASURES = {"m": ("length",), "mm": ("length",), "rad": ("angle", "length")}


def unit_of(column: Column) -> str | None:
    return "m" if column.type == "coordinate" else column.unit


def stated_unit(header: str, column: Column, used: Iterable[str]) -> float | None:
    """How many of the header's unit make one of the column's. None if it states none, or any will do.

    Args:
        used: The table's headers that are read. Beside `robot_py`, `robot_px` is a position and not pixels.
    """
    if column.type == "time":
        found = _find(header[:256], ("time",))
        return found[1] if found else None
    if (unit := unit_of(column)) is None:
        return None
    if (found := _find(header[:256], ("length", "angle", "pixels"))) is None:
        return None
    if found[0] == "pixels" and key(header).replace("px", "py") in set(map(key, used)) - {key(header)}:
        return None
    if found[1] != 1 and not column.numbered and _AMOUNT.search(header[:256]):
        raise InvalidInput(
            f"The header {shown(header)} may end in its unit, or in a size such as a grid's. "
            "Rename it, with its unit in brackets."
        )
    if found[0] not in _MEASURES[unit]:
        raise InvalidInput(
            f"The column {shown(header)} holds no length, but {column.name} is one. Convert it."
        )
    return found[1] / 1e3 if unit == "mm" else found[1]


def check_time_unit(header: str, per_second: float, numbers: Floats) -> None:
    """Times take their unit from their size, so refuse a header that says otherwise."""
    largest = np.fmax.reduce(np.abs(numbers), initial=0)
    smallest_in_unit = 0 if per_second == 1 else LAST_SECOND * per_second / 1e3
    if largest and not (per_second >= 1 and smallest_in_unit <= largest < LAST_SECOND * per_second):
        raise InvalidInput(
            f"The header {shown(header)} states one unit, but times take theirs from their size, and "
            f"{largest:g} would be read in another. Convert the column to seconds, and rename it."
        )


@lru_cache(maxsize=8192)
def _find(header: str, measures: tuple[str, ...]) -> tuple[str, float] | None:
    text = unicodedata.normalize("NFKC", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header)).casefold()
    for spelling, measure, count in _UNITS:
        unit = f"(?:{spelling}){_A_SECOND}"
        bracketed = rf"[(\[]\s*(?:in\s)?+(?!(?:{_ONLY_ALONE})\s+\w){unit}(?:[\s,][^)\]]*)?[)\]]"
        at_the_end = rf"[\s_/.,-](?!(?:{_ONLY_IN_BRACKETS})[\s_\d]*$){unit}[\s_\d]*$"
        if measure in measures and re.search(f"{bracketed}|{at_the_end}", text):
            return measure, count
    return None
