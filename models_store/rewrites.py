"""Changes to a log other than appending: taking rows out, and merging small entries.

Each is worked out from a reading of the log, and then applied in a transaction. Only a change to the
very entries that it replaces disturbs it, so a robot that never stops posting cannot hold it up.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, islice

from models_store import logs, models
from models_store.blobs import Staging
from models_store.chunks import BATCH, Chunk, join, layout_of
from models_store.errors import NotFound
from models_store.models import ModelRecord
from models_store.packing import Arrays
from models_store.store import Store, Transaction, again_if_outdated

# Entries are merged until they have this many bytes, and at most this many in one commit.
MERGED_SIZE = 2**20
MERGED_AT_ONCE = 2000


@dataclass
class Rewrite:
    """Entries to take out of a log and to put into it, by number."""

    log: str
    old: dict[int, Chunk] = field(default_factory=dict)
    new: dict[int, Chunk] = field(default_factory=dict)

    @property
    def removed(self) -> int:
        return sum(chunk.rows for chunk in self.old.values()) - sum(chunk.rows for chunk in self.new.values())

    def put(self, number: int, chunk: Chunk, columns: Arrays, staging: Staging) -> None:
        """Put these rows, which may be none, in place of one entry."""
        self.old[number] = chunk
        if len(next(iter(columns.values()))):
            self.new[number] = Chunk.of(columns, staging)

    def apply(self, tx: Transaction, model: ModelRecord) -> None:
        """Changes the record, and leaves saving it to the caller."""
        logs.remove(tx, model, self.log, self.old)
        for number, chunk in self.new.items():
            logs.put(tx, model, self.log, number, chunk)
        state = model.log(self.log)
        state.rewrites += 1
        state.rows -= self.removed
        if not state.rows:
            state.layout, state.labels = {}, {}


def without_batch(
    store: Store, staging: Staging, model: ModelRecord, among: tuple[str, ...], batch: str
) -> Rewrite:
    """Take a batch out of whichever of the logs holds it."""
    parsed = re.fullmatch(r"b([0-9]{1,12})-\w+", batch)
    wanted = int(parsed[1]) if parsed else 0
    for log in among if logs.batch_id(model, wanted) == batch else ():
        rewrite = Rewrite(log)
        for number, chunk in islice(logs.entries(store, model, log, wanted, page=1), 1):
            if chunk.merged:
                columns = chunk.read(store, number)
                kept = columns[BATCH] != wanted
                rewrite.put(number, chunk, {name: rows[kept] for name, rows in columns.items()}, staging)
            elif number == wanted:
                rewrite.old[number] = chunk
        if rewrite.removed:
            return rewrite
        logs.require_unchanged(models.find(store, model.kind, model.name), model, log)
    raise NotFound(f"The model holds no batch {batch!r}. An upload's reply gives its batch.")


def edited(
    store: Store, staging: Staging, model: ModelRecord, log: str, edit: Callable[[Arrays], Arrays]
) -> Rewrite:
    """`edit` gets the columns of each entry, and returns them as they should be. It must keep every column."""
    rewrite = Rewrite(log)
    for number, chunk in logs.smallest_first(logs.listing(store, model, log)):
        columns = chunk.read(store, number if chunk.merged else None)
        left = edit(columns)
        if any(left[name].tobytes() != column.tobytes() for name, column in columns.items()):
            rewrite.put(number, chunk, left, staging)
    return rewrite


def merge_untidy(store: Store) -> None:
    """Merge the small entries of each log that has gathered many, keeping their order and batch numbers."""
    for note, _ in store.scan(logs.UNTIDY):
        while again_if_outdated(partial(_merge_some, store, note)):
            pass


def _merge_some(store: Store, note: str) -> bool:
    """Returns whether there is more to merge."""
    kind, name, log = note.split(" ")
    basis = models.find(store, kind, name)
    if basis is None:
        store.transact(lambda tx: tx.delete(logs.UNTIDY, note))
        return False
    found = list(islice(logs.entries(store, basis, log, basis.log(log).merge_from), MERGED_AT_ONCE))
    more = len(found) == MERGED_AT_ONCE

    with Staging(store) as staging:
        rewrite = Rewrite(log)
        for run in _runs(found):
            parts = [(number, chunk, chunk.read(store, number)) for number, chunk in run]
            for _, group in groupby(parts, lambda part: layout_of(part[2])):
                numbers, chunks, columns = zip(*group, strict=True)
                if len(numbers) > 1:
                    rewrite.old.update(zip(numbers, chunks, strict=True))
                    rewrite.new[numbers[-1]] = Chunk.of(join(columns), staging)

        def commit(tx: Transaction) -> None:
            model = models.find(tx, kind, name)
            logs.require_unchanged(model, basis, log)
            assert model is not None
            rewrite.apply(tx, model)
            state = model.log(log)
            done = [
                number + 1
                for number, chunk in (dict(found) | rewrite.new).items()
                if chunk.size >= MERGED_SIZE
            ]
            state.merge_from = max([state.merge_from, *done] if rewrite.old or not more else [found[-1][0]])
            if not more:
                state.loose = 0
                tx.delete(logs.UNTIDY, note)
            models.save(tx, model)

        store.transact(commit)
    return more


def _runs(entries: list[tuple[int, Chunk]]) -> list[list[tuple[int, Chunk]]]:
    """Neighbours to merge, found from the newest back.

    A merged entry joins only once those after it have grown to half its size. So a log has few entries, and yet
    each row is written only a few times.
    """
    runs: list[list[tuple[int, Chunk]]] = []
    size = 0
    for number, chunk in reversed(entries):
        outweighs = chunk.size >= MERGED_SIZE or (chunk.merged and chunk.size > 2 * size)
        if not runs or outweighs or size >= MERGED_SIZE:
            runs.append([])
            size = 0
        runs[-1].append((number, chunk))
        size += chunk.size
    return [run[::-1] for run in runs if len(run) > 1]
