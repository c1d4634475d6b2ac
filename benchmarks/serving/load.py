"""A load generator that costs far less than the server, and the server's CPU time and memory under it."""

import selectors
import socket
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count

import httptools
import numpy as np
import psutil

KEY = "benchmark-key"


def wire(method, path, body=b"", **headers):
    """One request as it is sent."""
    fields = {"Host": "localhost", "Authorization": f"Bearer {KEY}", "Content-Length": len(body)}
    fields |= {"Content-Type": "application/json"} if body[:1] == b"{" else {}
    lines = [
        f"{method.upper()} {path} HTTP/1.1",
        *(f"{k.replace('_', '-')}: {v}" for k, v in (fields | headers).items()),
    ]
    return "\r\n".join([*lines, "", ""]).encode() + body


class Link:
    """A kept-alive connection with one request at a time."""

    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=300)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._parser = httptools.HttpResponseParser(self)

    def on_message_complete(self):
        self._done = True

    def send(self, request):
        self._done, self.sent_at = False, time.perf_counter()
        self.socket.sendall(request)

    def receive(self):
        """Read what has come. Returns whether the reply is complete. An error is never counted as an answer."""
        data = self.socket.recv(1 << 18)
        self._parser.feed_data(data)
        if not data or self._parser.get_status_code() >= 400:
            raise RuntimeError(f"The server replied {data[:600]!r}")
        return self._done

    def ask(self, request):
        self.send(request)
        while not self.receive():
            pass


@dataclass(frozen=True)
class Result:
    """Times are seconds, and `cpu` is per request. `memory` is the peak in bytes, `growth` its rise."""

    rate: float
    p50: float
    p99: float
    cpu: float
    memory: int
    growth: int


def total(processes, read):
    amount = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            amount += read(process)
    return amount


def cpu_seconds(process):
    """From the process's own clock, which is far finer than the 10 ms ticks that psutil reads."""
    try:
        # Linux's id for a process's CPU clock, as clock_getcpuclockid(3) gives it.
        return time.clock_gettime((~process.pid << 3) | 2)
    except OSError:
        return 0.0


@contextmanager
def sampled_memory(processes):
    """Yields a list that fills with the processes' summed resident size."""
    samples, stop = [total(processes, lambda each: each.memory_info().rss)], threading.Event()

    def sample():
        while not stop.wait(0.02):
            samples.append(total(processes, lambda each: each.memory_info().rss))

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield samples
    finally:
        stop.set()
        sampler.join()


def drive(port, family, request, seconds=1.0, connections=1, least=3):
    """Keep `connections` requests in flight, after a warm-up.

    Args:
        family: Gives the processes whose CPU time and memory count.
        request: The bytes to send, or a function from a running number to them.
    """
    numbers = count()
    make = (lambda: request(next(numbers))) if callable(request) else (lambda: request)
    links = [Link(port) for _ in range(connections)]
    with sampled_memory(family()) as before:
        _flood(links, make, seconds / 5, 1)
    processes = family()
    with sampled_memory(processes) as memory:
        cpu, started = total(processes, cpu_seconds), time.perf_counter()
        latencies = _flood(links, make, seconds, least)
        cpu, elapsed = total(processes, cpu_seconds) - cpu, time.perf_counter() - started
    for link in links:
        link.socket.close()
    p50, p99 = np.quantile(latencies, [0.5, 0.99])
    peak = max(before + memory)
    return Result(len(latencies) / elapsed, p50, p99, cpu / len(latencies), peak, peak - before[0])


def _flood(links, make, seconds, least):
    latencies, deadline = [], time.perf_counter() + seconds
    with selectors.DefaultSelector() as waiting:
        for link in links:
            link.send(make())
            waiting.register(link.socket, selectors.EVENT_READ, link)
        while waiting.get_map():
            for key, _ in waiting.select():
                link = key.data
                if link.receive():
                    latencies.append((now := time.perf_counter()) - link.sent_at)
                    if now < deadline or len(latencies) < least:
                        link.send(make())
                    else:
                        waiting.unregister(link.socket)
    return latencies


def paced(port, request, rate, until):
    """The latencies of requests sent at a steady rate until `until()`.

    A request that had to wait for the one before counts that wait too, so a single long stall is not hidden.
    """
    link, latencies, due, answered = Link(port), [], time.perf_counter(), 0.0
    while not until():
        time.sleep(max(due - time.perf_counter(), 0))
        held_up = max(answered - due, 0)
        link.ask(request)
        answered = time.perf_counter()
        latencies.append(held_up + answered - link.sent_at)
        due += 1 / rate
    link.socket.close()
    return latencies
