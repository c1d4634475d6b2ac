"""`robocast serve`: a supervisor that replaces any API worker or fit worker that dies.

It has one thread and no connection, so it can safely fork, and its children need not import all over again.
"""

import gc
import multiprocessing
import os
import resource
import signal
import socket
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.process import BaseProcess
from pathlib import Path

from app.logs import logger
from app.settings import Settings

# Seconds for which requests under way may go on after SIGTERM.
GRACE = 20
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)

Job = Callable[[Settings, socket.socket], None]


def listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    listener = socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    if hasattr(socket, "TCP_USER_TIMEOUT"):
        # Connections inherit it: Linux drops one whose peer stops reading, and with it the unsent reply.
        listener.setsockopt(
            socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(2000 * settings.max_stall_seconds)
        )
    # Each connection is a file, and the usual 1,024 are few for a fleet.
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    return listener


def serve(settings: Settings, listener: socket.socket) -> None:
    """Until SIGTERM or SIGINT."""
    stopping: list[int] = []
    for each in STOP_SIGNALS:
        signal.signal(each, lambda number, _: stopping.append(number))

    def start(slot: int, job: Job) -> BaseProcess:
        # Held back until the child has let go of our handlers.
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        process = multiprocessing.get_context("fork").Process(
            target=_child, name=str(slot), args=(job, settings, listener)
        )
        process.start()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        return process

    with tempfile.TemporaryDirectory(prefix="robocast-metrics-") as metrics:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = metrics
        jobs: list[Job] = [*[_api] * settings.workers, *[_fits] * bool(settings.fit_workers)]
        children = [start(slot, _api) for slot in range(settings.workers)]
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        logger.info(
            "Robocast is at http://%s:%d, with its API at /docs. Ctrl-C stops it.", host, settings.port
        )
        # On a small machine, the others' imports would delay the first answer.
        time.sleep(0.25)
        children += [
            start(*each) for each in enumerate([*jobs, *[_demos] * settings.demo]) if each[1] is not _api
        ]
        while not stopping:
            # This also reaps the process that added the demos.
            alive = multiprocessing.active_children()
            for i, job in enumerate(jobs):
                if children[i] not in alive:
                    logger.warning(
                        "%s ended with status %s. Starting another.", _title(job), children[i].exitcode
                    )
                    children[i] = start(i, job)
            time.sleep(0.25)

        logger.info("Shutting down.")
        listener.close()
        for child in children:
            child.terminate()
        deadline = time.monotonic() + GRACE + 5
        for child in children:
            child.join(max(deadline - time.monotonic(), 0))
            child.kill()


def _title(job: Job) -> str:
    return f"robocast-{job.__name__.lstrip('_')}"


def _child(job: Job, settings: Settings, listener: socket.socket) -> None:
    # In a group of its own, it does not get Ctrl-C: the supervisor stops it.
    os.setpgid(0, 0)
    for each in STOP_SIGNALS:
        signal.signal(each, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    with suppress(OSError):
        Path("/proc/self/comm").write_text(_title(job))

    def stop_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=stop_with_parent, daemon=True).start()
    job(settings, listener)


def _api(settings: Settings, listener: socket.socket) -> None:
    # Queries are small and many, so threads inside numpy would only compete with each other.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # What the imports make stays for good. Collecting it would slow the start, and later stall queries.
    gc.disable()
    import uvicorn
    from prometheus_client import values

    # A worker goes on with the metrics files of the one that it replaces, so that dead ones leave none behind.
    slot = multiprocessing.current_process().name
    values.ValueClass = values.MultiProcessValue(lambda: slot)
    from app.main import create_app
    from app.web.connection import Connection

    config = uvicorn.Config(
        create_app(settings),
        interface="asgi3",
        http=Connection,
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ws_max_size=settings.max_json_bytes,
        # Compressing costs CPU at sensor rate, and one read could unpack into any number of queued messages.
        ws_per_message_deflate=False,
        # Longer than clients keep an idle connection, so that the server never closes one as it is reused.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=GRACE,
    )
    gc.freeze()
    gc.enable()
    uvicorn.Server(config).run([listener])


def _fits(settings: Settings, listener: socket.socket) -> None:
    from app.worker import work

    listener.close()
    work(settings)


def _demos(settings: Settings, listener: socket.socket) -> None:
    from app.demo import add_demos
    from models_store.store import Store

    listener.close()
    add_demos(Store(settings.store))
