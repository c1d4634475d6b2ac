"""What an upload was answered, kept under its idempotency key so that a retry stores nothing."""

from pydantic import BaseModel

from models_store import expiry
from models_store.errors import Conflict
from models_store.store import Reader, Transaction

KEPT_FOR = 7 * expiry.DAY
SPACE = "receipts"


class Receipt(BaseModel):
    """`digest` identifies the rows, and `job` is the fit that the upload asked for."""

    batch: str | None
    accepted: int
    skipped: int
    total: int
    digest: str = ""
    job: str | None = None


def recall(reader: Reader, space: str, key: str, digest: str) -> Receipt | None:
    value = reader.get(space, key)
    if value is None:
        return None
    receipt = Receipt.model_validate_json(value)
    if receipt.digest != digest:
        raise Conflict(
            f"The Idempotency-Key {key!r} was used for a different upload. Give each upload its own key."
        )
    return receipt


def keep(tx: Transaction, space: str, key: str, receipt: Receipt) -> None:
    tx.put(space, key, receipt.model_dump_json().encode())
    expiry.expire(tx, space, key, KEPT_FOR)
