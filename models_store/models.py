"""A model's record: its settings, and where its logs, versions and jobs stand.

Every change to a model saves its record, so a transaction that has read the record sees the model whole.
"""

import secrets
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import BaseModel, Field

from models_store.backends import Address
from models_store.blobs import Blob
from models_store.errors import Conflict, NotFound
from models_store.store import Reader, Store, Transaction

# A worker may answer from a record for this many seconds after reading it. So a change is reported as made
# only this long after its commit: by then every worker will see it.
FRESH = 0.1

OBSERVATIONS = "observations"
# With a kind's name, the space of its models' records.
RECORDS = "models/"

# The shape of one row of each column: [] for a plain number, [7] for seven joints.
Layout = dict[str, list[int]]


class LogState(BaseModel):
    """Attributes:
    labels: The names of a column's items, from the first upload that named them.
    rewrites: Counts every change other than an append.
    loose: Small entries appended since the last merge.
    merge_from: The entries before this batch number are as merged as they will get.
    """

    rows: int = 0
    layout: Layout = Field(default_factory=dict)
    labels: dict[str, list[str]] = Field(default_factory=dict)
    rewrites: int = 0
    loose: int = 0
    merge_from: int = 0


class ModelRecord(BaseModel):
    """Attributes:
    id: Random, so that nothing of a deleted model is taken for part of a new one with its name.
    revision: Counts the changes that call for a refit.
    fitted_revision: The revision that the newest fit read.
    fitted_at: The Unix time at which the newest version was added.
    batches: The number of the latest batch, in any log.
    artifacts: Those of the versions that are kept.
    current_job: The job that has been started; `next_job` waits, and absorbs further requests.
    rest_until: The Unix time before which no automatic fit starts.
    """

    kind: str
    name: str
    settings: dict[str, Any]
    id: str = Field(default_factory=lambda: secrets.token_hex(8))
    revision: int = 0
    fitted_revision: int = 0
    fitted_at: float | None = None
    batches: int = 0
    logs: dict[str, LogState] = Field(default_factory=dict)
    artifacts: dict[int, Blob] = Field(default_factory=dict)
    pinned: int | None = None
    current_job: str | None = None
    next_job: str | None = None
    last_job: str | None = None
    rest_until: float = 0

    @property
    def version(self) -> int | None:
        """The version that answers queries."""
        return self.pinned or max(self.artifacts, default=None)

    @property
    def stale(self) -> bool:
        return self.revision != self.fitted_revision

    def log(self, name: str = OBSERVATIONS) -> LogState:
        return self.logs.setdefault(name, LogState())

    def space(self, name: str) -> str:
        """The full name of one of this model's own spaces."""
        return f"model/{self.id}/{name}"


def address(kind: str, name: str) -> Address:
    return RECORDS + kind, name


def find(reader: Reader, kind: str, name: str) -> ModelRecord | None:
    return _parse(reader.get(*address(kind, name)))


def find_many(store: Store, kind: str, names: Sequence[str]) -> list[ModelRecord | None]:
    return [_parse(value) for value in store.backend.get([address(kind, name) for name in names])]


def get(reader: Reader, kind: str, name: str) -> ModelRecord:
    model = find(reader, kind, name)
    if model is None:
        raise missing(kind, name)
    return model


def missing(kind: str, name: str) -> NotFound:
    return NotFound(f"There is no {kind} model named {name!r}. Uploading observations creates it.")


def not_fitted(model: ModelRecord) -> Conflict:
    path = f"/v1/{model.kind}/{model.name}"
    if job := model.current_job or model.next_job:
        advice = f"Its first fit is under way: see GET /v1/jobs/{job}."
    elif model.last_job:
        advice = f"Its last fit did not succeed: GET {path} gives the reason."
    else:
        advice = (
            f"POST {path}/fit fits it." if model.log().rows else f"POST {path}/observations gives it data."
        )
    return Conflict(f"The model {model.name!r} is not fitted yet. {advice}")


def after(store: Store, kind: str, name: str = "") -> Iterator[ModelRecord]:
    """The models whose names sort after `name`, in order."""
    space, _ = address(kind, name)
    return (ModelRecord.model_validate_json(value) for key, value in store.scan(space, name) if key != name)


def save(tx: Transaction, model: ModelRecord) -> None:
    tx.put(*address(model.kind, model.name), model.model_dump_json().encode())


def _parse(value: bytes | None) -> ModelRecord | None:
    return None if value is None else ModelRecord.model_validate_json(value)
