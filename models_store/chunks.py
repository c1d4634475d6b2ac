"""Rows as they are stored: immutable chunks of typed columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import orjson

from models_store import blobs
from models_store.blobs import Blob, Staging
from models_store.models import Layout
from models_store.packing import Arrays, pack, unpack
from models_store.store import Store

# A chunk up to this many bytes lies in its log entry, so that a small upload is a single commit.
INLINE = 32 * 1024
# The column that gives each row's batch number. It is stored only in chunks merged from several batches.
BATCH = "#batch"


@dataclass(frozen=True)
class Chunk:
    rows: int
    content: bytes | Blob
    merged: bool = False

    @classmethod
    def of(cls, columns: Arrays, staging: Staging | None = None) -> Self:
        """Without staging, as inside a transaction, the chunk lies in its entry whatever its size."""
        return cls.of_each([columns], staging)[0]

    @classmethod
    def of_each(cls, parts: Sequence[Arrays], staging: Staging | None) -> list[Self]:
        """Chunks for one commit, which stays small however many they are."""
        contents: list[bytes | Blob] = []
        staged, room = {}, blobs.COMMIT_SIZE
        for i, part in enumerate(parts):
            contents.append(data := pack(part))
            if len(data) <= min(INLINE, room):
                room -= len(data)
            else:
                staged[i] = data
        if staging:
            for i, blob in zip(staged, staging.write_many(list(staged.values())), strict=True):
                contents[i] = blob
        return [
            cls(len(next(iter(part.values()))), content, BATCH in part)
            for part, content in zip(parts, contents, strict=True)
        ]

    @classmethod
    def decode(cls, entry: bytes) -> Self:
        header, _, inline = entry.partition(b"\n")
        fields = orjson.loads(header)
        return cls(fields["rows"], inline or Blob(**fields["blob"]), fields["merged"])

    def encode(self) -> bytes:
        header = {"rows": self.rows, "merged": self.merged}
        if isinstance(self.content, Blob):
            return orjson.dumps(header | {"blob": self.content.model_dump()})
        return orjson.dumps(header) + b"\n" + self.content

    @property
    def size(self) -> int:
        return self.content.size if isinstance(self.content, Blob) else len(self.content)

    def read(self, store: Store, batch: int | None = None) -> Arrays:
        """The columns. Given the number of its log entry, they include `BATCH`."""
        columns = unpack(blobs.read(store, self.content) if isinstance(self.content, Blob) else self.content)
        if batch is None:
            columns.pop(BATCH, None)
        elif not self.merged:
            columns[BATCH] = np.full(self.rows, batch, np.uint32 if batch < 2**32 else np.int64)
        return columns


def layout_of(columns: Arrays) -> Layout:
    return {name: list(column.shape[1:]) for name, column in columns.items() if name != BATCH}


def join(parts: Sequence[Arrays]) -> Arrays:
    """The rows of all parts in order. Where a part lacks a column it gets NaN, or "" for text."""
    if len(parts) == 1:
        return parts[0]
    examples = {name: column for part in parts for name, column in part.items()}

    def column(part: Arrays, name: str) -> np.ndarray:
        if name in part:
            return part[name]
        shape = len(next(iter(part.values()))), *examples[name].shape[1:]
        return np.full(shape, "" if examples[name].dtype.kind == "U" else np.nan)

    return {name: np.concatenate([column(part, name) for part in parts]) for name in examples}
