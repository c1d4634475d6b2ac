"""Real Robocast and Redis processes on loopback, for tests and benchmarks."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import psutil
import redis

ROOT = Path(__file__).parents[2]
API_WORKER, FIT_WORKER = "robocast-api", "robocast-fits"
DURABLE = ("--appendonly", "yes", "--appendfsync", "always", "--maxmemory-policy", "noeviction")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(check, seconds=60, pause=0.05):
    """Return the first true result of `check`."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(pause)
    return result


def environment(**settings):
    """This process's environment, with only the given Robocast settings."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("ROBOCAST_")}
    given = {f"ROBOCAST_{name.upper()}": str(value) for name, value in settings.items()}
    return inherited | given | {"PYTHONPATH": str(ROOT)}


def robocast(*arguments, **settings):
    """Run a command to its end."""
    command = [sys.executable, "-m", "app.cli", *map(str, arguments)]
    return subprocess.run(command, env=environment(**settings), capture_output=True, text=True, timeout=120)


class Process:
    """A command that runs until it is stopped. As a context manager it is started and stopped."""

    def __init__(self, command, env=None):
        self.command, self.env = list(map(str, command)), env
        self._opened = ExitStack()
        self._output = self._opened.enter_context(tempfile.TemporaryFile("a+"))  # noqa: SIM115

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        with self._opened:
            self.stop()

    def start(self):
        self.process = subprocess.Popen(self.command, env=self.env, stdout=self._output, stderr=self._output)

        def ready():
            assert self.process.poll() is None, self.log
            return self.answers()

        try:
            eventually(ready, pause=0.01)
        except BaseException:
            self.kill()
            raise
        return self

    def answers(self):
        return True

    @property
    def log(self):
        self._output.seek(0)
        return self._output.read()

    def family(self):
        """The process and all that it has started."""
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def members(self, word):
        """Those of the family that run this module, or have this title."""
        found = []
        for each in self.family():
            with suppress(psutil.NoSuchProcess):
                found += [each] * (word in (each.name(), *each.cmdline()))
        return found

    def stop(self):
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGCONT)
            self.process.terminate()
            try:
                self.process.wait(30)
            finally:
                self.kill()

    def kill(self):
        """SIGKILL for the whole family."""
        if self.process.poll() is None:
            for member in self.family():
                with suppress(psutil.NoSuchProcess):
                    member.kill()
            self.process.wait()


class Redis(Process):
    def __init__(self, folder, options=DURABLE):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        Path(folder).mkdir(parents=True, exist_ok=True)
        program = shutil.which("redis-server")
        super().__init__([program, "--bind", "127.0.0.1", "--port", self.port, "--dir", folder, *options])
        self.client = self._opened.enter_context(redis.Redis.from_url(self.url))

    def answers(self):
        with suppress(redis.ConnectionError):
            return self.client.ping()


class Server(Process):
    """`robocast serve`. Settings are given by name, and `api` is a client with the strongest key."""

    def __init__(self, store, **settings):
        self.store, self.port = store, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        command = [sys.executable, "-m", "app.cli", "serve", "--store", store, "--port", self.port]
        super().__init__(command, environment(**settings))
        self.api = self.client(settings.get("api_key"))

    def client(self, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        client = httpx.Client(base_url=self.url, headers=headers, timeout=120, trust_env=False)
        self._opened.callback(client.close)
        return client

    def answers(self):
        with suppress(httpx.TransportError):
            return self.api.get("/healthz").is_success


class Worker(Process):
    """`robocast worker`."""

    def __init__(self, store, **settings):
        super().__init__(
            [sys.executable, "-m", "app.cli", "worker", "--store", store], environment(**settings)
        )
