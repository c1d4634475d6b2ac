"""A model's fitted versions. Functions that take a transaction leave saving the record to the caller."""

import time
from typing import Any

from pydantic import BaseModel

from models_store import blobs
from models_store.blobs import Blob
from models_store.errors import NotFound, Outdated
from models_store.models import ModelRecord
from models_store.store import Reader, Transaction

# Besides the pinned one.
KEPT = 10
SPACE = "versions"


class Version(BaseModel):
    version: int
    created: float
    imported: bool
    report: dict[str, Any]


def add(
    tx: Transaction, model: ModelRecord, artifact: Blob, report: dict[str, Any], imported: bool = False
) -> int:
    number = max(model.artifacts, default=0) + 1
    blobs.adopt(tx, artifact)
    model.artifacts[number] = artifact
    model.fitted_at = now = time.time()
    version = Version(version=number, created=now, imported=imported, report=report)
    tx.put(model.space(SPACE), str(number), version.model_dump_json().encode())
    for old in sorted(model.artifacts)[:-KEPT]:
        if old != model.pinned:
            remove(tx, model, old)
    return number


def remove(tx: Transaction, model: ModelRecord, number: int) -> None:
    blobs.drop(tx, model.artifacts.pop(number).id)
    tx.delete(model.space(SPACE), str(number))


def require(model: ModelRecord, number: int) -> None:
    if number not in model.artifacts:
        kept = ", ".join(map(str, sorted(model.artifacts))) or "none"
        raise NotFound(f"The model has no version {number}. The versions kept are: {kept}.")


def get(reader: Reader, model: ModelRecord, number: int) -> Version:
    """One of the versions that the record lists. Raises `Outdated` if it has been removed since."""
    value = reader.get(model.space(SPACE), str(number))
    if value is None:
        raise Outdated
    return Version.model_validate_json(value)
