"""Large values, written in pieces before the record that names them.

A blob is *staged* until a transaction adopts it. One that nobody adopts is swept away.
"""

import secrets
import time
from contextlib import suppress
from functools import partial
from typing import Self

from pydantic import BaseModel

from models_store.errors import Outdated, Unavailable
from models_store.expiry import HOUR
from models_store.store import Store, Transaction

# Redis serves nobody else while it handles one command, so no command moves more than a few megabytes.
PIECE = 2**20
PIECES_AT_ONCE = 4
STAGED = "staged"


class Blob(BaseModel):
    id: str
    size: int


class Staging:
    """Writes blobs, and on exit discards those that were not adopted."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._ids: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._ids:
            with suppress(Unavailable):
                self._store.transact(partial(_discard, self._ids))

    def write(self, data: bytes) -> Blob:
        blob = Blob(id=secrets.token_hex(12), size=len(data))
        self._ids.append(blob.id)
        for start in range(0, len(data), PIECE * PIECES_AT_ONCE):
            self._store.transact(partial(_write_pieces, blob, data, start))
        return blob


def adopt(tx: Transaction, blob: Blob) -> None:
    if tx.get(STAGED, blob.id) is None:
        raise Outdated
    tx.delete(STAGED, blob.id)


def drop(tx: Transaction, blob_id: str) -> None:
    tx.drop(_space(blob_id))


def read(store: Store, blob: Blob) -> bytes:
    """Raises `Outdated` if the blob has been dropped."""
    data = b"".join(piece for _, piece in store.scan(_space(blob.id), page=PIECES_AT_ONCE))
    if len(data) != blob.size:
        raise Outdated
    return data


def sweep(store: Store, now: float) -> None:
    """Discard what a process staged and then never adopted, because it died."""
    if orphans := [blob_id for blob_id, written in store.scan(STAGED) if float(written) < now - HOUR]:
        store.transact(partial(_discard, orphans))


def _space(blob_id: str) -> str:
    return f"blob/{blob_id}"


def _write_pieces(blob: Blob, data: bytes, start: int, tx: Transaction) -> None:
    if start and tx.get(STAGED, blob.id) is None:
        raise Outdated
    tx.put(STAGED, blob.id, str(time.time()).encode())
    for at in range(start, min(start + PIECE * PIECES_AT_ONCE, len(data)), PIECE):
        tx.put(_space(blob.id), f"{at // PIECE:06d}", data[at : at + PIECE])


def _discard(ids: list[str], tx: Transaction) -> None:
    for blob_id in ids:
        if tx.get(STAGED, blob_id) is not None:
            tx.delete(STAGED, blob_id)
            drop(tx, blob_id)
