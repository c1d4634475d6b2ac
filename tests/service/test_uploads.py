"""Storing, replacing and removing rows, on both stores."""

import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from tests.support.calls import created, new_path, ok, post, refusal


@pytest.fixture
def path(each_api):
    return created(each_api, "hypertime")


def upload(api, path, t, key=None, **params):
    headers = {"Idempotency-Key": key} if key else None
    return post(api, f"{path}/observations", {"t": t, "a": [1] * len(t)}, headers, **params)


def stored(api, path):
    reply = api.get(f"{path}/observations", params={"format": "parquet"})
    return pq.read_table(io.BytesIO(reply.content)).to_pydict()


def test_json_csv_parquet_and_multipart_store_the_same_rows(each_api, path):
    parquet = io.BytesIO()
    pq.write_table(pa.table({"Value": [0.1], "time": [1709539200.25]}), parquet)
    csv = b"Riders,Start,note\n0.1,2024-03-04 09:00:00.25,x\n"
    named = {"columns": "t:Start,a:Riders", "timezone": "Europe/Berlin"}
    url = f"{path}/observations"
    replies = [
        post(each_api, url, {"t": "2024-03-04T08:00:00.25Z", "a": 0.1}),
        post(each_api, url, [{"t": 1709539200250, "a": 0.1}]),
        post(each_api, url, parquet.getvalue()),
        post(each_api, url, csv, **named),
        each_api.post(url, files={"file": ("door.csv", csv)}, params=named),
    ]
    assert [(reply.status_code, reply.json()["total"]) for reply in replies] == [
        (201, n) for n in range(1, 6)
    ]
    assert replies[-1].json()["columns"] == {"t": "Start", "a": "Riders"}
    assert stored(each_api, path) == {"t": [1709539200.25] * 5, "a": [0.1] * 5}


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_download_uploads_again_unchanged(each_api, path, form):
    rng = np.random.default_rng(0)
    rows = {"t": 1.7e9 + rng.uniform(0, 1e6, 100_000), "a": rng.normal(size=100_000)}
    ok(post(each_api, f"{path}/observations", rows))
    copy = created(each_api, "hypertime")
    ok(post(each_api, f"{copy}/observations", each_api.get(f"{path}/observations?format={form}").content))
    for name, column in stored(each_api, copy).items():
        assert_array_equal(column, rows[name])


def test_the_rows_uploaded_last_can_be_read_alone(each_api, path):
    for t in ([5, 6], [1, 2, 3], [4]):
        ok(upload(each_api, path, t))
    for last in range(1, 8):
        rows = ok(each_api.get(f"{path}/observations", params={"format": "json", "last": last}))
        assert rows["t"] == [5, 6, 1, 2, 3, 4][-last:]


def test_an_upload_gives_its_timezone_only_to_a_model_that_it_creates(each_api):
    path = new_path("hypertime")
    assert "timezone" in refusal(upload(each_api, path, ["2024-07-01T12:00:00"]), 422)
    ok(upload(each_api, path, ["2024-07-01T12:00:00"], timezone="Europe/Berlin"))
    ok(upload(each_api, path, ["2024-07-01T12:00:00"], timezone="UTC"))
    ok(upload(each_api, path, ["2024-07-01T12:00:00"]))
    assert stored(each_api, path)["t"] == [1719828000, 1719835200, 1719828000]
    assert ok(each_api.get(path))["settings"]["timezone"] == "Europe/Berlin"


def test_empty_values_are_skipped_and_counted(each_api, path):
    reply = ok(post(each_api, f"{path}/observations", {"t": [1, 2, 3], "a": [1, None, 0]}))
    assert (reply["accepted"], reply["skipped"], reply["total"]) == (2, 1, 2)
    reply = ok(post(each_api, f"{path}/observations", {"t": 4, "a": None}))
    assert (reply["batch"], reply["skipped"], reply["total"]) == (None, 1, 2)


def test_a_bad_cell_is_named_and_its_upload_creates_nothing(each_api):
    path = new_path("hypertime")
    detail = refusal(post(each_api, f"{path}/observations", b"t,state\n1,1\n2,ajar\n"), 422)
    assert all(word in detail.lower() for word in ("ajar", "state", "row"))
    refusal(each_api.get(path), 404)


def test_values_and_settings_may_not_contradict_each_other(each_api, path):
    batch = ok(post(each_api, f"{path}/observations", {"t": 1, "a": 2}))["batch"]
    assert "binary" in refusal(each_api.put(path, json={"values": "binary"}), 409)
    ok(each_api.delete(f"{path}/observations", params={"batch": batch}))
    ok(each_api.put(path, json={"values": "binary"}))
    assert "binary" in refusal(post(each_api, f"{path}/observations", {"t": 1, "a": 2}), 422)
    assert ok(each_api.get(path))["observations"] == 0


def test_a_repeated_key_gets_the_first_reply_and_stores_nothing(each_api, path):
    with ThreadPoolExecutor(8) as threads:
        replies = list(threads.map(lambda _: ok(upload(each_api, path, [1, 2], key="k 1")), range(8)))
    ok(upload(each_api, path, [1, 2]))
    assert replies == [ok(upload(each_api, path, [1, 2], key="k 1"))] * 8
    assert "k 1" in refusal(upload(each_api, path, [1, 3], key="k 1"), 409)
    assert stored(each_api, path)["t"] == [1, 2, 1, 2]


def test_a_repeat_is_known_after_a_change_of_settings(each_api, path):
    ok(each_api.put(path, json={"timezone": "Asia/Tokyo"}))
    first = ok(upload(each_api, path, ["2024-07-01T12:00:00"], key="k"))
    for zone in ("Europe/Berlin", None):
        ok(each_api.put(path, json={"timezone": zone}))
        assert ok(upload(each_api, path, ["2024-07-01T12:00:00"], key="k")) == first


def test_keys_and_batches_of_a_deleted_model_mean_nothing_to_its_successor(each_api, path):
    old = ok(upload(each_api, path, [1], key="k"))["batch"]
    assert each_api.delete(path).status_code == 204
    ok(upload(each_api, path, [2], key="k"))
    refusal(each_api.delete(f"{path}/observations", params={"batch": old}), 404)
    assert stored(each_api, path)["t"] == [2]


def test_concurrent_uploads_are_all_kept(each_api):
    path = new_path("hypertime")
    with ThreadPoolExecutor(16) as threads:
        replies = list(threads.map(lambda t: ok(upload(each_api, path, [t])), range(300)))
    assert sorted(reply["total"] for reply in replies) == list(range(1, 301))
    assert sorted(stored(each_api, path)["t"]) == list(range(300))


def test_rows_can_be_taken_back_dropped_and_replaced(each_api, path):
    first, second, _ = (ok(upload(each_api, path, t))["batch"] for t in ([1, 5], [2], [3, 6]))
    url = f"{path}/observations"
    assert ok(each_api.delete(url, params={"batch": second})) == {"removed": 1, "total": 4}
    assert ok(each_api.delete(url, params={"before": "1970-01-01T00:00:03Z"})) == {"removed": 1, "total": 3}
    swapped = ok(upload(each_api, path, [7], key="swap", replace=first))
    assert ok(upload(each_api, path, [7], key="swap", replace=first)) == swapped
    assert stored(each_api, path)["t"] == [3, 6, 7]
    assert ok(upload(each_api, path, [8], replace="all"))["total"] == 1
    assert stored(each_api, path)["t"] == [8]


def test_a_refused_removal_or_replacement_removes_nothing(each_api, path):
    batch = ok(upload(each_api, path, [1]))["batch"]
    refusal(each_api.delete(f"{path}/observations"), 422)
    refusal(each_api.delete(f"{path}/observations", params={"batch": batch, "before": 9}), 422)
    refusal(each_api.delete(f"{path}/observations", params={"before": "nan"}), 422)
    refusal(upload(each_api, path, [2], replace="unknown"), 404)
    refusal(upload(each_api, path, ["soon"], replace="all"), 422)
    refusal(upload(each_api, path, [], replace="all"), 422)
    assert stored(each_api, path)["t"] == [1]
