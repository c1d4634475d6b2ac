"""Arrow and Parquet replies."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from app.web.replies import ARROW, PARQUET
from tests.support.calls import await_demos, ok
from tests.support.examples import OPERATIONS, example_request

QUERIES = [
    path for _, path, item in OPERATIONS if ARROW in item["responses"].get("200", {}).get("content", ())
]


def from_json(reply, name):
    field, _, part = name.partition(".")
    return reply[field][int(part) if isinstance(reply[field], list) else part] if part else reply[field]


@pytest.mark.parametrize("path", QUERIES)
def test_a_table_holds_the_same_answers_as_json(demo_api, path):
    await_demos(demo_api)
    request = example_request("post", path)
    expected = ok(demo_api.request(**request, headers={"Accept": f"application/json, {ARROW}"}))
    arrow, parquet = (
        demo_api.request(**request, headers={"Accept": each}).content for each in (ARROW, PARQUET)
    )
    for table in (pa.ipc.open_stream(arrow).read_all(), pq.read_table(io.BytesIO(parquet))):
        metadata = {name.decode(): json.loads(value) for name, value in table.schema.metadata.items()}
        assert {name.partition(".")[0] for name in [*table.column_names, *metadata]} == set(expected)
        assert all(expected[name] == value for name, value in metadata.items())
        assert table.num_columns
        for name, column in table.to_pydict().items():
            wanted = from_json(expected, name)
            assert column == wanted or np.allclose(
                np.array(column, float), np.array(wanted, float), equal_nan=True
            )
