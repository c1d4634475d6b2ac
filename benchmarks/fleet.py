"""A hypertime model on each of 2,000 doors: uploading, fitting and asking them all."""

import argparse
import tempfile
import time

import numpy as np

from app.formats.json_text import encode
from benchmarks.report import against, duration, megabytes, table
from benchmarks.serving.load import KEY, Link, wire
from models_store.models import FRESH
from services.simulate import series
from tests.support.calls import ok, post
from tests.support.servers import API_WORKER, Server, eventually

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--doors", type=int, default=2000)
parser.add_argument("--visits", type=int, default=500, help="observations of each door, over four weeks")
options = parser.parse_args()

names = [f"door-{i}" for i in range(options.doors)]
parts = [
    series.door().observe(series.visits(28, options.visits, seed), seed) for seed in range(options.doors)
]
rows = {"name": np.repeat(names, options.visits)} | {
    c: np.concatenate([part[c] for part in parts]) for c in "ta"
}
when = series.START + 29.5 * 86400

with tempfile.TemporaryDirectory() as folder, Server(f"sqlite:///{folder}/store.db", api_key=KEY) as server:
    api, body = server.api, encode(rows)
    started = time.perf_counter()
    ok(post(api, "/v1/bulk/hypertime/observations", body))
    uploaded = time.perf_counter()
    eventually(
        lambda: f'status="done"}} {options.doors}.0' in api.get("/metrics").text, seconds=3600, pause=2
    )
    fitted = time.perf_counter()

    server.stop()
    server.start()
    ok(api.get(f"/v1/hypertime/{names[0]}/predict"))
    worker, link = server.members(API_WORKER)[0], Link(server.port)
    bulk = wire("post", "/v1/bulk/hypertime/predict", encode({"names": names, "t": when}))
    singles = [wire("get", f"/v1/hypertime/{name}/predict?t={when}") for name in names]

    def after_a_pause(requests):
        """As a planner asks: seldom enough that every model must be checked against the store again."""
        time.sleep(2 * FRESH)
        begun = time.perf_counter()
        for request in requests:
            link.ask(request)
        return time.perf_counter() - begun

    empty = worker.memory_info().rss
    cold = after_a_pause([bulk])
    holding = worker.memory_info().rss
    together, apart = (np.median([after_a_pause(each) for _ in range(7)]) for each in ([bulk], singles))
    started_calls = time.perf_counter()
    for name in names:
        ok(api.get(f"/v1/hypertime/{name}/predict", params={"t": when}))
    by_httpx = time.perf_counter() - started_calls
    assert None not in ok(post(api, "/v1/bulk/hypertime/predict", {"names": names, "t": when}))["version"]

table(
    f"{options.doors:,} doors with {options.visits} observations each, on SQLite",
    ["Work", "Figure", "Ratio", "Target"],
    [
        ["One bulk upload of them all, JSON", duration(uploaded - started), "", ""],
        ["Fitting them all, two at a time", duration(fitted - uploaded), "", ""],
        ["The first bulk predict, which loads them", duration(cold), "", ""],
        ["Memory that serving them adds", megabytes(holding - empty), "", ""],
        ["One bulk predict", duration(together), "", ""],
        ["One call for each, on a bare socket", duration(apart), *against(apart / together, 20)],
        ["One call for each, with httpx", duration(by_httpx), *against(by_httpx / together, 20)],
    ],
)
