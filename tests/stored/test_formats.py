"""What was stored in any released format still opens, whole, and gives the same answers."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

from app.kinds import KINDS
from models_store.store import FORMAT
from tests.support.calls import fit, needs, new_path, ok
from tests.support.servers import DURABLE, Redis, Server, robocast


@pytest.fixture(params=range(1, FORMAT + 1))
def samples(request):
    return Path(__file__).with_name(f"format-{request.param}")


def remembered(samples, kind):
    reads = json.loads(gzip.decompress((samples / "replies.json.gz").read_bytes()))
    return [read for read in reads if read["url"].split("/")[2] == kind]


def assert_holds(now, then):
    """A reply may gain fields, and arithmetic may round differently on another machine."""
    if isinstance(then, dict):
        for name in then.keys() - {"context"}:
            assert_holds(now[name], then[name])
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_holds(*pair)
    else:
        assert now == (pytest.approx(then, rel=1e-3, abs=1e-3) if isinstance(then, float) else then)


def assert_reads_back(api, reads):
    assert reads
    for read in reads:
        now = ok(api.request(read["method"], read["url"], json=read["json"]))
        if "observations" in read["url"]:
            assert now == read["reply"]
        assert_holds(now, read["reply"])


def test_a_sqlite_store_and_its_artifacts_open(samples, tmp_path, api):
    (tmp_path / "store.db").write_bytes(gzip.decompress((samples / "store.db.gz").read_bytes()))
    with Server(f"sqlite:///{tmp_path}/store.db") as old:
        for kind in KINDS:
            assert_reads_back(old.api, reads := remembered(samples, kind))
            query = next(read for read in reads if read["method"] == "post")
            path, _, verb = query["url"].rpartition("/")
            copy = new_path(kind)
            ok(api.put(f"{copy}/artifact", content=old.api.get(f"{path}/artifact").content))
            assert_reads_back(api, [query | {"url": f"{copy}/{verb}"}])


def test_a_backup_restores_and_can_be_fitted_again(samples, store_url):
    robocast("restore", samples / "series.backup", store=store_url).check_returncode()
    with Server(store_url) as server:
        assert_reads_back(server.api, reads := remembered(samples, "hypertime"))
        assert fit(server.api, reads[0]["url"].removesuffix("/predict")) == 3


def test_a_redis_store_opens(samples, tmp_path):
    needs(shutil.which("redis-server"), "redis-server is not installed")
    shutil.copy(samples / "series.rdb", tmp_path / "dump.rdb")
    # With its log on from the start, Redis would ignore the dump.
    with Redis(tmp_path, [*DURABLE, "--appendonly", "no"]) as redis:
        redis.client.config_set("appendonly", "yes")
        with Server(redis.url, fit_workers=0) as server:
            assert_reads_back(server.api, remembered(samples, "hypertime"))
