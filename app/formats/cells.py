"""A column's cells as a reader hands them over, and the error for one of them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from services.arrays import Bools

if TYPE_CHECKING:
    import pyarrow as pa

# Python values from JSON or a workbook, or Arrow's from the other formats.
Cells: TypeAlias = "list[Any] | pa.ChunkedArray"

# How exports spell a missing number or time, in lower case.
EMPTY_WORDS = ("", "nan", "-nan", "null", "none", "na", "n/a", "#n/a", "nat")

LONGEST_TEXT = 128


@dataclass(frozen=True)
class Nested:
    """A list in each row, laid end to end."""

    cells: Cells
    width: int


class BadCell(Exception):
    """A cell that cannot be read. `problem` goes on from its value: "is not a number"."""

    def __init__(self, index: int, problem: str) -> None:
        super().__init__(problem)
        self.index, self.problem = index, problem


def refuse(bad: Bools, problem: str) -> None:
    """Raise for the first bad cell, if there is one."""
    if bad.any():
        raise BadCell(int(bad.argmax()), problem)
