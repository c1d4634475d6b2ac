"""Count hits and passes in the cells that beams touch, forgetting them where the world has changed.

Cells are kept in blocks, found through a hash table, so the cost follows the beams and not their extent.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit

from services.arrays import Bools, Floats, Ints
from services.errors import InvalidInput
from services.rmm.occupancy.beams import UNTIMED, Beams
from services.rmm.occupancy.design import Design
from services.rmm.occupancy.model import SIDE
from services.rmm.packing import MAX_CELLS
from services.rmm.sparse import Sites, floor_index

_SHIFT = SIDE.bit_length() - 1
# Beams are walked in fixed point, with this many bits of fraction.
_POINT = 22
_ONE = 2**_POINT

# This many scans in a row that see clean through a cell prove that what stood there has gone.
SCANS_TO_CLEAR = 3
# A chair leg slips between beams. Each time that a cell was missed and then hit again, it takes this many more.
SCANS_PER_RELAPSE = 3
# What was last seen as a lone return is thin, and takes this many from the start: beams spread with range.
MOST_SCANS_TO_CLEAR = 30
# This many scans in a row with a hit near a cell that was clear prove that something has come.
SCANS_TO_ARRIVE = 2
# Until this many have hit it, it is new, and may fill the space up to this many metres behind it: a pallet.
SCANS_AS_NEW = 4
HIDDEN_DEPTH = 1.25
MOST_HIDDEN_CELLS = 64
# A cell with this many passes and never a hit was clear too, even if they had no times or were near an end.
PASSES_OF_EMPTY_SPACE = 10
# Near its end a beam may only be grazing the surface, so this share of it proves nothing.
GRAZING_SHARE = 0.1

_TOO_LARGE = (
    f"These scans cover more than the {MAX_CELLS:,} cells that a map may have. "
    "Raise resolution, or split the site into several maps."
)

# A cell's history: the last scan with a hit near it and the last to pass clean through it, how many of each
# have come in a row, its relapses, and whether the last hit near it was a lone one.
_HISTORY = np.dtype(
    [
        ("near_hit", "i4"),
        ("clean", "i4"),
        ("clean_run", "u1"),
        ("hit_run", "u1"),
        ("relapses", "u1"),
        ("thin", "u1"),
    ],
    align=True,
)


@dataclass(frozen=True)
class Counts:
    """Evidence in each cell. The arrays are (blocks + 1, cells in a block), and end with a blank block.

    Attributes:
        freshness: The weight of the newest beam to touch each cell. None when no beam has aged.
        labelled: The (n, dimensions) cells of the points labelled free, and of those labelled occupied.
    """

    blocks: Sites
    hits: Floats
    passes: Floats
    freshness: Floats | None
    labelled: tuple[Ints, Ints]


def count_beams(beams: Beams, resolution: float, design: Design) -> Counts:
    """Trace every beam, oldest first."""
    dimensions = beams.end.shape[1]
    size = SIDE**dimensions
    timed, aged = beams.scan[-1] != UNTIMED, beams.weight.min() < 1
    # A flat map is one layer of cells, and its beams run through their middle.
    flat = ((0, 0), (0, 3 - dimensions))
    origin, end = (np.pad(at / resolution, flat, constant_values=0.5) for at in (beams.origin, beams.end))
    rays = (origin, end, beams.hit, beams.labelled, beams.scan, beams.weight, beams.chance)
    hidden = min(round(HIDDEN_DEPTH / resolution), MOST_HIDDEN_CELLS)
    model = (
        _SHIFT * (dimensions - 2),
        design.vouched,
        hidden,
        design.margin,
        design.behind,
        1 / design.pass_weight,
    )

    capacity, most = 2**16, MAX_CELLS // size // 2
    while True:
        blocks = np.zeros((capacity + 2, 3), np.int64)
        table = np.zeros(2 ** (2 * capacity - 1).bit_length(), np.int32)
        cells = len(blocks) * size
        hits, passes = np.zeros(cells, np.float32), np.zeros(cells, np.float32)
        freshness, history = np.zeros(cells * aged, np.float32), np.zeros(cells * timed, _HISTORY)
        _trace(table, blocks, *rays, *model, hits, passes, freshness, history)
        if (used := int(blocks[0, 0])) < capacity:
            break
        if capacity == most:
            raise InvalidInput(_TOO_LARGE)
        capacity = min(4 * capacity, most)

    hits, passes, freshness = (
        a[size : (used + 2) * size].reshape(-1, size) for a in (hits, passes, freshness)
    )
    sites = Sites(blocks[1 : used + 1, :dimensions].copy())
    free, occupied = (floor_index(end[beams.labelled & hit, :dimensions]) for hit in (~beams.hit, beams.hit))
    return Counts(sites, hits, passes, freshness if aged else None, (free, occupied))


def check_size(blocks: Sites) -> Sites:
    """Pass the blocks on, unless a map of them would be too large."""
    if len(blocks) * SIDE ** blocks.points.shape[1] > MAX_CELLS:
        raise InvalidInput(_TOO_LARGE)
    return blocks


@njit(cache=True, error_model="numpy")
def _trace(
    table: Ints,
    blocks: Ints,
    origin: Floats,
    end: Floats,
    hit: Bools,
    labelled: Bools,
    scan: Ints,
    weight: Floats,
    chance: Floats,
    depth: int,
    vouched: int,
    hidden: int,
    margin: float,
    behind: float,
    label_passes: float,
    hits: Floats,
    passes: Floats,
    freshness: Floats,
    history: np.ndarray,
) -> None:
    """Add every beam, or stop once `blocks` is full. Positions are in cells.

    The steps are closures because numba counts references to every array passed in a call, which would take
    longer than the steps do.

    Args:
        table: Open addressing, from a block's address to its row of `blocks`, or 0.
        blocks: Addresses. The first row holds their count, and the last takes the overflow.
        depth: log₂ of a block's height in cells: 0 in 2D.
    """
    capacity, tall = len(blocks) - 2, int(depth > 0)

    def slot_of(x: int, y: int, z: int) -> int:
        """Where in the table a block is, or would go."""
        slot = (x * 0x2545F4914F6CDD1D + y * 0x1E3779B97F4A7C15 + z * 0x5851F42D4C957F2D) >> 32
        row = table[slot & (len(table) - 1)]
        while row and ((blocks[row, 0] ^ x) | (blocks[row, 1] ^ y) | (blocks[row, 2] ^ z)):
            slot += 1
            row = table[slot & (len(table) - 1)]
        return slot & (len(table) - 1)

    def block_at(x: int, y: int, z: int) -> int:
        slot = slot_of(x, y, z)
        row = table[slot]
        if not row:
            row = blocks[0, 0] + 1
            if row <= capacity:
                table[slot] = blocks[0, 0] = row
                blocks[row, 0], blocks[row, 1], blocks[row, 2] = x, y, z
        return row

    def within(row: int, x: int, y: int, z: int) -> Any:
        column = (row * SIDE + (x & (SIDE - 1))) * SIDE + (y & (SIDE - 1))
        # Unsigned, so that numba does not check it for counting from the end.
        return np.uint64((column << depth) + (z & ((1 << depth) - 1)))

    def cell_at(x: int, y: int, z: int) -> int:
        return within(block_at(x >> _SHIFT, y >> _SHIFT, z >> depth), x, y, z)

    def is_clear(cell: int) -> bool:
        needed = SCANS_TO_CLEAR + SCANS_PER_RELAPSE * history[cell].relapses
        return history[cell].clean_run >= min(needed, MOST_SCANS_TO_CLEAR)

    def is_gone(cell: int) -> bool:
        return is_clear(cell) and (not history[cell].thin or history[cell].clean_run == MOST_SCANS_TO_CLEAR)

    def note_hit_near(cell: int, now: int) -> None:
        """End the cell's clean run, and forget its passes once it is plain that something has come."""
        past = history[cell]
        always_empty = not past.near_hit and not hits[cell] and passes[cell] >= PASSES_OF_EMPTY_SPACE
        if past.hit_run or always_empty or is_clear(cell):
            if past.hit_run + 1 == SCANS_TO_ARRIVE:
                passes[cell] = 0
            past.hit_run = min(past.hit_run + 1, SCANS_AS_NEW + 1)
        elif past.clean_run and hits[cell] > 0:
            past.relapses = min(past.relapses + 1, MOST_SCANS_TO_CLEAR)
        past.near_hit, past.clean_run, past.thin = now, 0, 0

    def note_hit(x: int, y: int, z: int, now: int) -> None:
        """Tell the cells round a hit, a block at a time."""
        up = vouched * tall
        for bx in range((x - vouched) >> _SHIFT, ((x + vouched) >> _SHIFT) + 1):
            for by in range((y - vouched) >> _SHIFT, ((y + vouched) >> _SHIFT) + 1):
                for bz in range((z - up) >> depth, ((z + up) >> depth) + 1):
                    row = block_at(bx, by, bz)
                    for k in range(max(z - up, bz << depth), min(z + up + 1, (bz + 1) << depth)):
                        for i in range(max(x - vouched, bx * SIDE), min(x + vouched + 1, (bx + 1) * SIDE)):
                            for j in range(
                                max(y - vouched, by * SIDE), min(y + vouched + 1, (by + 1) * SIDE)
                            ):
                                if history[within(row, i, j, k)].near_hit != now:
                                    note_hit_near(within(row, i, j, k), now)

    def note_if_thin(x: int, y: int, z: int, now: int) -> None:
        """Mark the cells at a hit if its scan, all noted, has no other to any side of it but right beside it."""
        out = vouched + 2
        for i in range(x - out, x + out + 1, out):
            for j in range(y - out, y + out + 1, out):
                row = table[slot_of(i >> _SHIFT, j >> _SHIFT, z >> depth)]
                if (i != x or j != y) and history[within(row, i, j, z)].near_hit == now:
                    return
        for i in range(x - 1, x + 2):
            for j in range(y - 1, y + 2):
                for k in range(z - tall, z + tall + 1):
                    history[cell_at(i, j, k)].thin = 1

    def clear_around(x: int, y: int, z: int, cell: int, now: int) -> None:
        """Forget the hits in and beside a cell that has become clear, unless a recent scan vouches for them."""
        for i in range(x - 1, x + 2):
            for j in range(y - 1, y + 2):
                for k in range(z - tall, z + tall + 1):
                    other = cell_at(i, j, k)
                    stale = history[other].near_hit <= now - SCANS_TO_CLEAR
                    stale &= history[other].thin <= history[cell].thin
                    if stale and history[other].relapses <= history[cell].relapses:
                        hits[other] = 0

    def hide_behind(x: float, y: float, z: float, dx: float, dy: float, dz: float) -> None:
        """Forget the passes behind something new, up to any older surface. (dx, dy, dz) points at the sensor."""
        for step in range(vouched + 1, hidden):
            i, j, k = int(np.floor(x - step * dx)), int(np.floor(y - step * dy)), int(np.floor(z - step * dz))
            if hits[cell_at(i, j, k)] > 1:
                break
            for side in range(-1, 2):
                passes[cell_at(i + side, j, k)] = passes[cell_at(i, j + side, k)] = 0
                passes[cell_at(i, j, k + side * tall)] = 0

    def add_hit(x: float, y: float, z: float, worth: float) -> None:
        """Share it among the cells whose centres surround it, which keeps its place within a cell."""
        x, y, z = x - 0.5, y - 0.5, z - 0.5
        x0, y0, z0 = int(np.floor(x)), int(np.floor(y)), int(np.floor(z))
        for i in range(x0, x0 + 2):
            for j in range(y0, y0 + 2):
                for k in range(z0, z0 + tall + 1):
                    cell = cell_at(i, j, k)
                    hits[cell] += worth * (1 - abs(i - x)) * (1 - abs(j - y)) * (1 - abs(k - z))
                    if len(freshness):
                        freshness[cell] = max(freshness[cell], worth)

    noted = 0
    for n in range(len(end)):
        now = scan[n]
        # All of a scan's hits are noted before any of its passes is judged.
        while noted < len(end) and scan[noted] == now:
            if hit[noted] and now != UNTIMED:
                x, y, z = (
                    int(np.floor(end[noted, 0])),
                    int(np.floor(end[noted, 1])),
                    int(np.floor(end[noted, 2])),
                )
                note_hit(x, y, z, now)
            noted += 1

        ex, ey, ez = end[n, 0], end[n, 1], end[n, 2]
        dx, dy, dz = origin[n, 0] - ex, origin[n, 1] - ey, origin[n, 2] - ez
        length = np.sqrt(dx * dx + dy * dy + dz * dz)
        dx, dy, dz = dx / (length + 1e-9), dy / (length + 1e-9), dz / (length + 1e-9)
        if hit[n] and labelled[n]:
            add_hit(np.floor(ex) + 0.5, np.floor(ey) + 0.5, np.floor(ez) + 0.5, weight[n])
        elif hit[n]:
            add_hit(ex - behind * dx, ey - behind * dy, ez - behind * dz, weight[n])
            if now != UNTIMED:
                x, y, z = int(np.floor(ex)), int(np.floor(ey)), int(np.floor(ez))
                note_if_thin(x, y, z, now)
                if SCANS_TO_ARRIVE <= history[cell_at(x, y, z)].hit_run <= SCANS_AS_NEW:
                    hide_behind(ex, ey, ez, dx, dy, dz)

        # Walk back from the end a cell at a time. A point labelled free is a walk of one step.
        start, worth, grazing = margin + chance[n], weight[n], int(GRAZING_SHARE * length)
        if labelled[n] and not hit[n]:
            start, worth = 0.0, np.float32(label_passes * worth)
        if now == UNTIMED:
            grazing = 2**62
        px, py, pz = (
            int((ex + start * dx) * _ONE),
            int((ey + start * dy) * _ONE),
            int((ez + start * dz) * _ONE),
        )
        sx, sy, sz = int(dx * _ONE), int(dy * _ONE), int(dz * _ONE)
        for step in range(int(np.floor(length - start)) + 1):
            x, y, z = px >> _POINT, py >> _POINT, pz >> _POINT
            px, py, pz = px + sx, py + sy, pz + sz
            cell = cell_at(x, y, z)
            passes[cell] += worth
            if len(freshness):
                freshness[cell] = max(freshness[cell], weight[n])
            if step >= grazing:
                past = history[cell]
                if past.near_hit < now:
                    was_gone = is_gone(cell)
                    past.clean_run = min(past.clean_run + (past.clean < now), MOST_SCANS_TO_CLEAR)
                    past.clean, past.hit_run = now, 0
                    if not was_gone and is_gone(cell) and (past.near_hit or hits[cell] > 0):
                        clear_around(x, y, z, cell, now)
        if blocks[0, 0] == capacity:
            return
