import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from robocast_client import (
    AccessDenied,
    Conflict,
    FitFailed,
    IncompleteUpload,
    InvalidInput,
    NotFound,
    Refused,
    Robocast,
)

from services.simulate.series import START, office_door
from tests.support.calls import refusal


def test_fits_report_progress_and_versions_can_be_pinned_and_moved(robocast, name):
    door = robocast.hypertime(name).configure(auto_fit=False)
    door.upload(**office_door(days=14))
    shares = []
    assert door.fit(shares.append) == 1
    assert shares == sorted(set(shares))
    assert shares[0] < shares[-1] == 1
    assert (door.fit(), door.wait()) == (2, 2)

    door.activate(1)
    assert [version["version"] for version in door.versions()] == [1, 2]
    assert door.predict()["version"] == door.describe()["version"] == 1
    door.activate(None)
    twin = robocast.hypertime(f"{name}-twin")
    assert twin.import_artifact(door.artifact(1)) == 1
    assert twin.predict(START)["mean"] == door.predict(START)["mean"]
    assert door.plot().startswith(b"\x89PNG")


def test_wait_follows_the_fit_that_an_upload_sets_off(robocast, name):
    door = robocast.hypertime(name).configure()
    with pytest.raises(NotFound, match="fit"):
        door.wait()
    for version in (1, 2):
        door.upload(**office_door(days=2))
        assert door.wait() == version


def test_waiting_ends_at_its_timeout_and_a_cancelled_fit_raises(strict_server, connect, name):
    door = connect(strict_server.url, "robot-key").hypertime(name)
    door.upload([1, 2], [0, 1])
    with pytest.raises(TimeoutError, match="queued"):
        door.fit(timeout=0.3)
    with pytest.raises(FitFailed, match="cancelled"):
        door.fit(lambda _: strict_server.api.delete(f"/v1/jobs/{door.describe()['job']['id']}"))


def test_a_failed_fit_raises_the_servers_reason(robocast, name):
    arm = robocast.lidar(name)
    arm.upload(0, [0], [1])
    with pytest.raises(FitFailed) as caught:
        arm.fit()
    assert str(caught.value) == arm.describe()["job"]["error"]


def test_errors_carry_the_servers_own_explanation(robocast, api, name):
    door, path = robocast.hypertime(name), f"/v1/hypertime/{name}"

    def raised(error, call):
        with pytest.raises(error) as caught:
            call()
        return str(caught.value), caught.value.status

    assert raised(NotFound, door.describe) == (refusal(api.get(path), 404), 404)
    door.configure()
    assert raised(Conflict, door.predict) == (refusal(api.get(f"{path}/predict"), 409), 409)
    wrong = refusal(api.put(path, json={"colour": 1}), 422)
    assert raised(InvalidInput, lambda: door.configure(colour=1)) == (wrong, 422)


def test_errors_can_cross_between_processes():
    error = pickle.loads(pickle.dumps(IncompleteUpload("Lost.", 503, "k", ["1"])))
    assert (str(error), error.status, error.key, error.batches) == ("Lost.", 503, "k", ["1"])


@pytest.mark.parametrize("odd", ["{}?x=1", "{}#x", "x/../{}", "{}/", "{}/observations"])
def test_a_name_stays_a_name(odd, robocast, name):
    door = robocast.hypertime(name).configure()
    with pytest.raises(Refused):
        robocast.hypertime(odd.format(name)).delete()
    assert door.describe()["name"] == name


def test_the_address_and_key_come_from_the_environment(strict_server, connect, monkeypatch, name):
    monkeypatch.setenv("ROBOCAST_URL", f"{strict_server.url}/")
    with pytest.raises(AccessDenied):
        connect(None).hypertime(name).upload(1, 1)
    monkeypatch.setenv("ROBOCAST_KEY", "robot-key\n")
    assert connect(None).hypertime(name).upload(1, 1)["total"] == 1
    with pytest.raises(ValueError, match="http://"):
        Robocast("localhost:8000")


def test_models_are_listed_across_pages(strict_server, connect, name):
    robocast = connect(strict_server.url, "robot-key")
    names = [f"{name}-{i:03}" for i in range(130)]
    robocast.upload_many(names, range(130), range(130))
    assert [model["name"] for model in robocast.models("hypertime") if name in model["name"]] == names


def test_threads_share_a_client(robocast, name):
    door = robocast.hypertime(name).configure(auto_fit=False)
    with ThreadPoolExecutor(8) as pool:
        totals = [receipt["total"] for receipt in pool.map(door.upload, range(40), range(40))]
    assert sorted(totals) == list(range(1, 41))
