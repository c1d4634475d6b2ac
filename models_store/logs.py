"""A model's logs of rows: `observations`, and any other that its kind keeps.

An entry is a chunk, under the number of the last batch in it. Functions that take a transaction change the
record that they are given, and leave saving it to the caller.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import takewhile

from models_store import blobs, models
from models_store.blobs import Blob
from models_store.chunks import INLINE, Chunk, join
from models_store.errors import Conflict, Outdated
from models_store.models import OBSERVATIONS, Layout, LogState, ModelRecord
from models_store.packing import Arrays
from models_store.store import PAGE, Store, Transaction

# The logs that wait to be merged, and how many small entries it takes to be listed there.
UNTIDY = "untidy"
LOOSE = 16


def append(tx: Transaction, model: ModelRecord, log: str, chunk: Chunk, layout: Layout) -> str:
    """Add one batch, and return its id."""
    state = model.log(log)
    for name, shape in layout.items():
        if state.layout.setdefault(name, shape) != shape:
            new, old = (" × ".join(map(str, each)) or "1" for each in (shape, state.layout[name]))
            raise Conflict(
                f"Each row has {new} values of `{name}`, but the stored rows have {old}. "
                "Use another model, or ?replace=all."
            )
    model.batches += 1
    state.rows += chunk.rows
    put(tx, model, log, model.batches, chunk)
    if chunk.size <= INLINE:
        state.loose += 1
        if state.loose == LOOSE:
            tx.put(UNTIDY, f"{model.kind} {model.name} {log}", b"")
    return batch_id(model, model.batches)


def clear(tx: Transaction, model: ModelRecord, log: str) -> None:
    for blob_id in tx.keys(model.space(f"blobs/{log}")):
        blobs.drop(tx, blob_id)
    tx.drop(model.space(f"blobs/{log}"))
    tx.drop(model.space(f"log/{log}"))
    model.logs[log] = LogState(rewrites=model.log(log).rewrites + 1)


def read(store: Store, model: ModelRecord, log: str = OBSERVATIONS, after: int = 0) -> Arrays:
    return read_each(store, model, [log], after)[log]


def read_each(store: Store, model: ModelRecord, names: Sequence[str], after: int = 0) -> dict[str, Arrays]:
    """The rows that each log held when the record was read; no columns if there were none.

    Args:
        after: Leave out the entries that end at or before this batch number.

    Raises:
        Outdated: Rows were removed or merged before they could be read.
    """
    listed = {log: listing(store, model, log, after + 1) for log in names}
    found = {
        number: chunk.read(store)
        for number, chunk in smallest_first(item for each in listed.values() for item in each)
    }
    return {log: join([found[number] for number, _ in listed[log]]) for log in names}


def listing(store: Store, model: ModelRecord, log: str, start: int = 0) -> list[tuple[int, Chunk]]:
    """`entries`, all as they were when the record was read."""
    found = list(entries(store, model, log, start))
    require_unchanged(models.find(store, model.kind, model.name), model, log)
    return found


def smallest_first(listed: Iterable[tuple[int, Chunk]]) -> list[tuple[int, Chunk]]:
    """The order to read in. Merges remove only small chunks, so those that come during a long read do no harm."""
    return sorted(listed, key=lambda item: item[1].size)


def read_last(store: Store, model: ModelRecord, log: str, rows: int) -> Arrays:
    """As `read`, but only the last `rows` rows, and without reading the chunks before them."""
    spare, after = model.log(log).rows - rows, 0
    for number, chunk in entries(store, model, log):
        spare -= chunk.rows
        if spare < 0:
            break
        after = number
    return {name: column[-rows:] for name, column in read(store, model, log, after).items()}


def entries(
    store: Store, model: ModelRecord, log: str, start: int = 0, page: int = PAGE
) -> Iterator[tuple[int, Chunk]]:
    """The entries from batch number `start` to the last one that the record knows."""
    found = store.scan(model.space(f"log/{log}"), _key(start), page)
    for key, entry in takewhile(lambda item: int(item[0]) <= model.batches, found):
        yield int(key), Chunk.decode(entry)


def require_unchanged(now: ModelRecord | None, before: ModelRecord, log: str) -> None:
    """Raise `Outdated` unless the log has only grown between two readings of the record."""
    if now is None or now.id != before.id or now.log(log).rewrites != before.log(log).rewrites:
        raise Outdated


def put(tx: Transaction, model: ModelRecord, log: str, number: int, chunk: Chunk) -> None:
    if isinstance(chunk.content, Blob):
        blobs.adopt(tx, chunk.content)
        tx.put(model.space(f"blobs/{log}"), chunk.content.id, b"")
    tx.put(model.space(f"log/{log}"), _key(number), chunk.encode())


def remove(tx: Transaction, model: ModelRecord, log: str, old: Mapping[int, Chunk]) -> None:
    """Raises `Outdated` unless these entries are still as they were read."""
    addresses = [(model.space(f"log/{log}"), _key(number)) for number in old]
    tx.prefetch(addresses)
    for address, chunk in zip(addresses, old.values(), strict=True):
        entry = tx.get(*address)
        if entry is None or Chunk.decode(entry) != chunk:
            raise Outdated
        tx.delete(*address)
        if isinstance(chunk.content, Blob):
            blobs.drop(tx, chunk.content.id)
            tx.delete(model.space(f"blobs/{log}"), chunk.content.id)


def batch_id(model: ModelRecord, number: int) -> str:
    """With part of the model's id in it, an old id cannot take back rows of a new model of the same name."""
    return f"b{number}-{model.id[:8]}"


def _key(number: int) -> str:
    return f"{number:012d}"
