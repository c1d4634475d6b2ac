"""Keys that are deleted after a while."""

import time
from itertools import islice, takewhile

from models_store.store import PAGE, Store, Transaction

SPACE = "expiry"
HOUR, DAY = 3600, 86400


def expire(tx: Transaction, space: str, key: str, seconds: float) -> None:
    tx.put(SPACE, f"{int(time.time() + seconds):012d} {space} {key}", b"")


def sweep(store: Store, now: float) -> None:
    """Delete what is due."""
    while due := list(takewhile(lambda note: int(note[0][:12]) <= now, islice(store.scan(SPACE), PAGE))):

        def delete(tx: Transaction) -> None:
            # Reading each note makes sure that two sweepers do not both act on it.
            tx.prefetch([(SPACE, note) for note, _ in due])
            for note, _ in due:
                if tx.get(SPACE, note) is not None:
                    tx.delete(*note.split(" ", 2)[1:])
                    tx.delete(SPACE, note)

        store.transact(delete)
