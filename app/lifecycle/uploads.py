"""Storing rows, and taking them out again."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from app.formats.columns import Rows
from app.kind import AnyKind
from app.lifecycle import records
from models_store import jobs, logs, models, receipts, rewrites
from models_store.blobs import Staging
from models_store.chunks import Chunk, layout_of
from models_store.errors import NotFound
from models_store.models import OBSERVATIONS, Layout, ModelRecord
from models_store.receipts import Receipt
from models_store.rewrites import Rewrite
from models_store.store import Store, Transaction, again_if_outdated
from services.arrays import Columns, row_count
from services.errors import InvalidInput
from services.face import Json, KindSettings


@dataclass(frozen=True)
class Upload:
    """Rows on their way into a model.

    Attributes:
        settings: Those under which the rows were read and checked. A model that does not exist gets them.
        replace: A batch's id, or "all".
        key: The idempotency key.
        fit: Whether the caller asks for a fit too.
    """

    rows: Rows
    settings: KindSettings
    log: str = OBSERVATIONS
    replace: str | None = None
    key: str | None = None
    fit: bool = False


def settings_for(kind: AnyKind, model: ModelRecord | None, timezone: str | None = None) -> KindSettings:
    """The model's settings, or those that an upload would create it with."""
    if model:
        return kind.settings.model_validate(model.settings)
    return kind.settings.model_validate(
        {"timezone": timezone} if timezone and "timezone" in kind.settings.model_fields else {}
    )


def store_upload(store: Store, kind: AnyKind, name: str, upload: Upload) -> Receipt:
    """Store all of the rows or none. Returns once they are on disk."""
    columns, accepted = upload.rows.columns, row_count(upload.rows.columns)
    if upload.replace and not accepted:
        raise InvalidInput("The upload has no rows to put in place of the old ones. DELETE removes rows.")
    digest = _digest(upload) if upload.key else ""

    def earlier(reader: Store | Transaction, model: ModelRecord) -> Receipt | None:
        return (
            receipts.recall(reader, model.space(receipts.SPACE), upload.key, digest) if upload.key else None
        )

    def attempt() -> Receipt:
        rewrite = None
        if upload.replace not in (None, "all"):
            basis = models.get(store, kind.name, name)
            try:
                rewrite = rewrites.without_batch(store, staging, basis, (upload.log,), str(upload.replace))
            except NotFound:
                # The batch is gone if this very upload has replaced it before.
                if receipt := earlier(store, basis):
                    return receipt
                raise
        return store.transact(lambda tx: commit(tx, rewrite))

    def commit(tx: Transaction, rewrite: Rewrite | None) -> Receipt:
        model = models.find(tx, kind.name, name) or records.new(kind, name, upload.settings)
        if receipt := earlier(tx, model):
            return receipt
        recheck(kind, model, upload)
        if rewrite:
            rewrite.apply(tx, model)
        elif upload.replace:
            logs.clear(tx, model, upload.log)
        batch = append(tx, kind, model, chunk, layout_of(columns), upload.log) if chunk else None
        job = jobs.request(tx, model, asked=True) if upload.fit and model.log().rows else None
        models.save(tx, model)
        total = model.log(upload.log).rows
        receipt = Receipt(
            batch=batch, accepted=accepted, skipped=upload.rows.skipped, total=total, digest=digest, job=job
        )
        if upload.key:
            receipts.keep(tx, model.space(receipts.SPACE), upload.key, receipt)
        return receipt

    with Staging(store) as staging:
        chunk = Chunk.of(columns, staging) if accepted else None
        return again_if_outdated(attempt)


def append(tx: Transaction, kind: AnyKind, model: ModelRecord, chunk: Chunk, layout: Layout, log: str) -> str:
    """Add a batch to one of the model's logs, and save its record. Returns the batch's id."""
    if log == OBSERVATIONS and kind.check_layout and model.log().rows:
        kind.check_layout(model.log().layout, layout)
    batch = logs.append(tx, model, log, chunk, layout)
    (records.save_changed if log in kind.inputs else models.save)(tx, model)
    return batch


def append_rows(
    tx: Transaction, kind: AnyKind, model: ModelRecord, columns: Columns, log: str = OBSERVATIONS
) -> str:
    """`append` for a few rows that are made inside the transaction."""
    return append(tx, kind, model, Chunk.of(columns), layout_of(columns), log)


def recheck(kind: AnyKind, model: ModelRecord, upload: Upload) -> None:
    """Check the rows again if the settings have changed since they were read."""
    if (
        kind.check
        and upload.log == OBSERVATIONS
        and model.settings != upload.settings.model_dump(mode="json")
    ):
        kind.check(upload.rows.columns, kind.settings.model_validate(model.settings))


def take_back(store: Store, kind: AnyKind, name: str, batch: str) -> Json:
    return _remove(
        store,
        kind,
        name,
        lambda staging, model: rewrites.without_batch(store, staging, model, kind.inputs, batch),
    )


def drop_before(store: Store, kind: AnyKind, name: str, t: float) -> Json:
    """Rows without a time stay."""

    def older(columns: Columns) -> np.ndarray:
        return columns["t"] < t if "t" in columns else np.zeros(row_count(columns), bool)

    if all(column.name != "t" for column in kind.columns):
        raise InvalidInput(
            f"Observations of the kind {kind.name} have no time. Take back an upload with ?batch=."
        )
    return _remove(
        store,
        kind,
        name,
        lambda staging, model: rewrites.without_rows(store, staging, model, OBSERVATIONS, older),
    )


def _remove(store: Store, kind: AnyKind, name: str, plan: Callable[[Staging, ModelRecord], Rewrite]) -> Json:
    def attempt() -> Json:
        with Staging(store) as staging:
            rewrite = plan(staging, models.get(store, kind.name, name))

            def commit(tx: Transaction) -> Json:
                model = models.get(tx, kind.name, name)
                logs.require_unchanged(model, rewrite.basis, rewrite.log)
                if rewrite.removed:
                    rewrite.apply(tx, model)
                    records.save_changed(tx, model)
                return {"removed": rewrite.removed, "total": model.log(rewrite.log).rows}

            return store.transact(commit)

    return again_if_outdated(attempt)


def _digest(upload: Upload) -> str:
    digest = hashlib.sha256(repr((upload.log, upload.replace, upload.rows.skipped)).encode())
    for name, column in sorted(upload.rows.columns.items()):
        digest.update(repr((name, column.dtype.str, column.shape)).encode())
        digest.update(column.tobytes())
    return digest.hexdigest()[:32]
