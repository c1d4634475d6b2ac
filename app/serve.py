"""`robocast serve`: a supervisor that replaces any API worker or fit worker that dies."""

import os
import resource
import socket
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

import uvicorn
from uvicorn.supervisors import Multiprocess

from app.logs import logger
from app.processes import spawn
from app.settings import Settings
from models_store.store import Store


def serve(settings: Settings) -> None:
    config = uvicorn.Config(
        "app.main:create_app",
        factory=True,
        host=settings.host,
        port=settings.port,
        workers=settings.workers,
        http="app.web.connection:Connection",
        lifespan="off",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ws_max_size=settings.max_json_bytes,
        # Compressing costs CPU at sensor rate, and one read could unpack into any number of queued messages.
        ws_per_message_deflate=False,
        # Longer than clients keep an idle connection, so that the server never closes one as it is reused.
        timeout_keep_alive=75,
        # A worker that parses a large body answers its supervisor late, and must not be killed for that.
        timeout_worker_healthcheck=60,
        timeout_graceful_shutdown=20,
    )
    listener = config.bind_socket()
    if hasattr(socket, "TCP_USER_TIMEOUT"):
        # Connections inherit it: Linux drops one whose peer stops reading, and with it the unsent reply.
        listener.setsockopt(
            socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(2000 * settings.max_stall_seconds)
        )
    # Each connection is a file, and the usual 1,024 are few for a fleet.
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

    with tempfile.TemporaryDirectory(prefix="robocast-metrics-") as metrics:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = metrics
        supervisor = Multiprocess(config, sockets=[listener])
        with _fit_worker() if settings.fit_workers else nullcontext():
            if settings.demo:
                threading.Thread(target=_add_demos, args=(settings,), daemon=True).start()
            supervisor.run()


def _add_demos(settings: Settings) -> None:
    from app.demo import add_demos

    add_demos(Store(settings.store))


@contextmanager
def _fit_worker() -> Iterator[None]:
    stopping = threading.Event()

    def supervise() -> None:
        while not stopping.is_set():
            with spawn("app.worker") as worker:
                while worker.poll() is None and not stopping.wait(0.2):
                    pass
                worker.terminate()
                try:
                    worker.wait(5)
                except subprocess.TimeoutExpired:
                    worker.kill()
            if not stopping.wait(1):
                logger.warning("The fit worker ended with status %s. Starting another.", worker.returncode)

    supervisor = threading.Thread(target=supervise, daemon=True)
    supervisor.start()
    try:
        yield
    finally:
        stopping.set()
        supervisor.join()
