"""The same questions put to Robocast, MLServer and BentoML, each with one worker."""

import compileall
import time
from statistics import median

from benchmarks.report import against, duration, megabytes, table
from benchmarks.serving import worlds
from benchmarks.serving.bare import query_of
from benchmarks.serving.load import KEY, drive, wire
from benchmarks.serving.models import as_arrow, as_json, fitted_world
from benchmarks.serving.peers import BentoML, MLServer
from benchmarks.timing import mean_time
from tests.support.calls import ok, post
from tests.support.servers import API_WORKER, ROOT, Server

HOSTED = {"hypertime": 20_000, "terrain": 100_000, "occupancy": 40_000, "lidar": 3000}
ROUNDS = 3


def compare(folder, store, environments, seed, seconds):
    with Server(store, api_key=KEY) as ours:
        paths = {kind: fitted_world(ours.api, kind, rows, seed) for kind, rows in HOSTED.items()}
        bare = {}
        for kind, path in paths.items():
            (folder / f"{kind}.safetensors").write_bytes(data := ours.api.get(f"{path}/artifact").content)
            bare[kind] = query_of(kind, data)
        names = ["trivial", *HOSTED]
        with (
            MLServer(environments, folder, names) as mlserver,
            BentoML(environments, folder, names) as bentoml,
        ):

            def race(request, model, columns, connections):
                """The round with the median CPU time, for each server in turn."""
                asked = {ours: request} | {peer: peer.request(model, columns) for peer in (mlserver, bentoml)}
                rounds = [
                    [
                        drive(server.port, server.family, each, seconds, connections)
                        for server, each in asked.items()
                    ]
                    for _ in range(ROUNDS)
                ]
                return [
                    sorted(results, key=lambda r: r.cpu)[ROUNDS // 2] for results in zip(*rounds, strict=True)
                ]

            def url(kind):
                return f"{paths[kind]}/{worlds.QUERY[kind]}"

            when = worlds.question("hypertime", 1, seed)
            small = {
                "One p(a\\|t), GET": wire("get", f"{url('hypertime')}?t={when['t'][0]}"),
                "One p(a\\|t), POST": as_json(url("hypertime"), when),
                "One terrain point": as_json(url("terrain"), worlds.question("terrain", 1, seed)),
                "One occupancy point": as_json(url("occupancy"), worlds.question("occupancy", 1, seed)),
            }
            rows = []
            for work, request in small.items():
                us, best, other = race(request, "trivial", when, 16)
                speed = f"{us.rate:,.0f}/s, {duration(us.p50)}, {duration(us.p99)}"
                rows.append(
                    [
                        work,
                        speed,
                        *(duration(r.cpu) for r in (us, best, other)),
                        *against(best.cpu / us.cpu, 2),
                    ]
                )
            header = [
                "Work",
                "Our rate, p50, p99",
                "Robocast",
                "MLServer",
                "BentoML",
                "MLServer ÷ ours",
                "Target",
            ]
            table("Server CPU per request, 16 connections. The peers host only `np.cos`", header, rows)

            frames = worlds.question("lidar", 101, seed + 1)
            past, frame = (
                {name: column[part] for name, column in frames.items()} for part in (slice(100), [100])
            )
            frame["ranges"] = frame["ranges"].clip(max=worlds.arm.RANGE_MAX)
            frame["ranges"][frame["ranges"] != frame["ranges"]] = worlds.arm.RANGE_MAX
            own = frame | {"context": ok(post(ours.api, url("lidar"), past))["context"]}
            theirs = frame | {"context": bare["lidar"](past)["context"]}
            some, many = (worlds.question("hypertime", count, seed) for count in (1000, 100_000))
            rows = []
            for work, kind, request, columns, connections, share in (
                ("One lidar frame", "lidar", as_json(url("lidar"), own), theirs, 16, 1 / 2),
                ("1,000 rows, JSON", "hypertime", as_json(url("hypertime"), some), some, 4, 2 / 3),
                (
                    "100,000 rows; ours Arrow, theirs JSON",
                    "hypertime",
                    as_arrow(url("hypertime"), many),
                    many,
                    1,
                    1 / 5,
                ),
            ):
                call = median(mean_time(lambda: bare[kind](columns), seconds / 2) for _ in range(ROUNDS))  # noqa: B023
                extra = [result.cpu - call for result in race(request, kind, columns, connections)]
                rows.append(
                    [work, *map(duration, (call, *extra)), *against(extra[0] / extra[1], at_most=share)]
                )
            header = ["Work", "Bare call", "Robocast", "MLServer", "BentoML", "Ours ÷ MLServer", "Target"]
            table("Server CPU per request beyond the bare call. All host our models", header, rows)
    _start_up(store, paths["hypertime"], MLServer(environments, folder, ["hypertime"]))


def _start_up(store, path, mlserver):
    # As pip does for an installed package, such as the peer.
    for package in ("app", "services", "models_store"):
        compileall.compile_dir(ROOT / package, quiet=1)
    ours, waits, sizes = Server(store, api_key=KEY), [], []
    for _ in range(ROUNDS):
        started = time.perf_counter()
        ours.start()
        ok(ours.api.get(f"{path}/predict"))
        waits.append([time.perf_counter() - started])
        sizes.append(ours.members(API_WORKER)[0].memory_info().rss)
        ours.stop()
        started = time.perf_counter()
        mlserver.start()
        waits[-1].append(time.perf_counter() - started)
        mlserver.stop()
    us, them = map(median, zip(*waits, strict=True))
    rows = [
        ["Start to first answer", duration(us), duration(them), *against(us / them, at_most=0.5)],
        ["Idle API worker, over 150 MB", megabytes(max(sizes)), "", *against(max(sizes) / 150e6, at_most=1)],
    ]
    table("Starting", ["Work", "Robocast", "MLServer", "Ratio", "Target"], rows)
