"""Processes that are killed."""

import io
import signal

import numpy as np
import psutil
import pytest
from numpy.testing import assert_array_equal

from tests.support.calls import created, ended, fit, ok, post
from tests.support.servers import Server, eventually


@pytest.mark.parametrize("store", ["sqlite", "redis"])
def test_every_acknowledged_row_survives_sigkill(store, request, tmp_path):
    redis = request.getfixturevalue("redis_server") if store == "redis" else None
    parts = [np.arange(300_000.0), *np.arange(40.0)[:, None]]
    with Server(redis.url if redis else f"sqlite:///{tmp_path}/store.db", fit_workers=0) as server:

        def upload(i):
            rows = {"t": parts[i], "a": parts[i] / 7}
            return ok(post(server.api, "/v1/hypertime/door/observations", rows, {"Idempotency-Key": str(i)}))

        replies = [upload(i) for i in range(len(parts))]
        server.kill()
        if redis:
            redis.kill()
            redis.start()
        server.start()
        assert upload(40) == replies[40]
        found = np.loadtxt(
            io.BytesIO(server.api.get("/v1/hypertime/door/observations").content), delimiter=",", skiprows=1
        )
    assert_array_equal(found.T, [np.concatenate(parts), np.concatenate(parts) / 7])


def member(server, module):
    return next((each for each in server.family() if module in each.cmdline()), None)


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def stuck(store_url, door):
    """A server, a model, a running job, and the frozen process that should be doing it."""
    with Server(store_url, fit_workers=1) as server:
        child = eventually(lambda: member(server, "app.fitting.child"))
        child.suspend()
        path = created(server.api, "hypertime")
        job = ok(post(server.api, f"{path}/observations", door(), wait=0))["job"]
        eventually(lambda: ok(server.api.get(f"/v1/jobs/{job['id']}"))["status"] == "running")
        yield server, path, job, child


def test_cancelling_a_running_fit_ends_its_process_and_makes_no_version(stuck):
    server, path, job, child = stuck
    assert ok(server.api.delete(f"/v1/jobs/{job['id']}"))["status"] == "cancelled"
    eventually(lambda: gone(child))
    assert fit(server.api, path) == 1


@pytest.mark.parametrize("whole_worker", [False, True])
def test_a_killed_fit_runs_again_under_the_same_id(stuck, whole_worker):
    server, _, job, child = stuck
    if whole_worker:
        member(server, "app.worker").kill()
    child.kill()
    assert ended(server.api, job) == job | {"status": "done", "progress": 1, "version": 1}


@pytest.mark.parametrize(
    ("ending", "workers"), [(signal.SIGTERM, 1), (signal.SIGINT, 2), (signal.SIGKILL, 2)]
)
def test_no_process_outlives_the_server(tmp_path, ending, workers):
    with Server(f"sqlite:///{tmp_path}/store.db", workers=workers) as server:
        eventually(lambda: member(server, "app.fitting.child"))
        family = server.family()
        server.process.send_signal(ending)
        eventually(lambda: all(map(gone, family)))
        assert "Traceback" not in server.log
