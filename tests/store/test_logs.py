import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from models_store import blobs, expiry, logs, models, rewrites
from models_store.blobs import Staging
from models_store.chunks import Chunk, layout_of
from models_store.errors import Conflict, NotFound, Outdated
from models_store.models import OBSERVATIONS, ModelRecord


def record(store):
    return models.get(store, "kind", "name")


def change(store, work):
    def commit(tx):
        model = models.find(tx, "kind", "name") or ModelRecord(kind="kind", name="name", settings={})
        result = work(tx, model)
        models.save(tx, model)
        return result

    return store.transact(commit)


def append(store, *batches):
    with Staging(store) as staging:
        chunks = [(Chunk.of(columns, staging), layout_of(columns)) for columns in batches]
        return change(
            store, lambda tx, model: [logs.append(tx, model, OBSERVATIONS, *chunk) for chunk in chunks]
        )


def take_back(store, batch):
    with Staging(store) as staging:
        change(store, rewrites.without_batch(store, staging, record(store), (OBSERVATIONS,), batch).apply)


def test_rows_of_any_size_come_back_in_order_with_missing_columns_filled(store):
    large = np.random.default_rng(0).normal(size=(400_000, 2))
    append(store, {"q": large[:1], "id": np.array(["é"])}, {"q": large[1:], "t": large[1:, 0]})
    rows = logs.read(store, record(store))
    assert_array_equal(rows["q"], large)
    assert_array_equal(rows["t"], [np.nan, *large[1:, 0]])
    assert list(rows["id"][:2]) == ["é", ""]


def test_rows_of_another_width_are_refused(store):
    append(store, {"q": np.zeros((1, 7))})
    with pytest.raises(Conflict, match=r"6 values of `q`.*have 7"):
        append(store, {"q": np.zeros((1, 6))})


def test_a_reading_ignores_later_appends_but_notices_removals(store):
    (first,) = append(store, {"t": np.array([1.0])})
    before = record(store)
    append(store, {"t": np.array([2.0])})
    assert list(logs.read(store, before)["t"]) == [1]
    take_back(store, first)
    with pytest.raises(Outdated):
        logs.read(store, before)


def test_merged_entries_keep_their_rows_and_each_batch_can_still_be_taken_back(store):
    parts = [{"t": np.arange(200_000.0) if i == 300 else np.full(1 + i % 3, float(i))} for i in range(2600)]
    batches = append(store, *parts[:2300])
    rewrites.merge_untidy(store)
    batches += append(store, *parts[2300:])
    rewrites.merge_untidy(store)
    assert len(list(logs.entries(store, record(store), OBSERVATIONS))) <= 5

    for i in (2599, 300, 17, 0):
        take_back(store, batches[i])
        with pytest.raises(NotFound):
            take_back(store, batches[i])
        del parts[i]
    rows = logs.read(store, record(store))
    assert list(rows) == ["t"]
    assert_array_equal(rows["t"], np.concatenate([part["t"] for part in parts]))
    assert record(store).log().rows == len(rows["t"])


def test_a_merge_during_a_long_read_or_removal_does_not_spoil_it(store, monkeypatch):
    singles = [{"t": np.array([1e6])}] * logs.LOOSE
    append(store, {"t": np.arange(200_000.0)}, *singles * 40)
    rewrites.merge_untidy(store)
    read_blob = blobs.read

    def slowly(store, blob):
        if blob.size > rewrites.MERGED_SIZE:
            append(store, *singles * 40)
            rewrites.merge_untidy(store)
        return read_blob(store, blob)

    monkeypatch.setattr(blobs, "read", slowly)
    assert len(logs.read(store, record(store))["t"]) == 200_000 + 40 * logs.LOOSE
    with Staging(store) as staging:
        newer = lambda columns: {name: rows[columns["t"] >= 10] for name, rows in columns.items()}  # noqa: E731
        change(store, rewrites.edited(store, staging, record(store), OBSERVATIONS, newer).apply)
    assert record(store).log().rows == 199_990 + 120 * logs.LOOSE


def test_only_blobs_that_nobody_adopted_are_swept(store):
    staging = Staging(store)
    adopted, orphan = staging.write(b"a" * 5_000_000), staging.write(b"b")
    store.transact(lambda tx: blobs.adopt(tx, adopted))
    blobs.sweep(store, time.time())
    assert blobs.read(store, orphan) == b"b"
    blobs.sweep(store, time.time() + expiry.DAY)
    assert blobs.read(store, adopted) == b"a" * 5_000_000
    with pytest.raises(Outdated):
        store.transact(lambda tx: blobs.adopt(tx, orphan))


def test_a_key_expires_when_it_is_due_and_not_before(store):
    store.transact(lambda tx: (tx.put("s", "a key", b"1"), expiry.expire(tx, "s", "a key", 100)))
    expiry.sweep(store, time.time() + 90)
    assert store.get("s", "a key") == b"1"
    expiry.sweep(store, time.time() + 110)
    assert (store.get("s", "a key"), list(store.scan(expiry.SPACE))) == (None, [])
