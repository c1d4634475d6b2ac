"""Prometheus metrics. Requests are counted in files that a server's workers share; the rest is in the store."""

import os
import time
from collections import Counter as Tally
from collections.abc import Iterable, Iterator
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily, SummaryMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector

from models_store import jobs, models, workers
from models_store.errors import Unavailable
from models_store.store import Store

_REQUESTS = Histogram(
    "robocast_request_seconds",
    "From a request's headers to its reply.",
    ["method", "route", "status"],
    buckets=(0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60),
)
STORE_ERRORS = Counter("robocast_store_errors", "Requests and cache checks that the store failed.")

# Looking labels up costs several times what observing does.
requests = cache(_REQUESTS.labels)


def scrape(store: Store, kinds: Iterable[str]) -> bytes:
    registry = CollectorRegistry()
    MultiProcessCollector(registry, os.environ["PROMETHEUS_MULTIPROC_DIR"])
    registry.register(_Stored(store, kinds))
    return generate_latest(registry)


class _Stored:
    """These are the same from every server that shares the store."""

    def __init__(self, store: Store, kinds: Iterable[str]) -> None:
        self._store, self._kinds = store, kinds

    def collect(self) -> Iterable[Metric]:
        try:
            found = list(self._read())
        except Unavailable:
            found = []
        return [
            GaugeMetricFamily("robocast_store_up", "Whether the store answered.", value=bool(found)),
            *found,
        ]

    def _read(self) -> Iterator[Metric]:
        now = time.time()
        slots = sum(worker.slots for worker in workers.alive(self._store, now))
        yield GaugeMetricFamily("robocast_fit_workers", "Fits that can run at once.", value=slots)

        depth = GaugeMetricFamily("robocast_jobs", "Fits that are not over.", labels=["status"])
        tally = Tally(job.status for job in jobs.open_jobs(self._store))
        for status in ("queued", "running"):
            depth.add_metric([status], tally[status])
        yield depth

        fits = SummaryMetricFamily("robocast_fit_seconds", "Fits that have run.", labels=["kind", "status"])
        for *labels, count, seconds in jobs.totals(self._store):
            fits.add_metric(labels, count, seconds)
        yield fits

        about = ["kind", "name"]
        ages = GaugeMetricFamily(
            "robocast_model_age_seconds", "Since the newest version was added.", labels=about
        )
        stale = GaugeMetricFamily(
            "robocast_model_stale", "1 if data has changed since its fit.", labels=about
        )
        for model in (model for kind in self._kinds for model in models.after(self._store, kind)):
            stale.add_metric([model.kind, model.name], model.stale)
            if model.fitted_at:
                ages.add_metric([model.kind, model.name], now - model.fitted_at)
        yield from (ages, stale)
