"""The huey queue that carries the ids of jobs to fit workers. A message may be lost or come twice."""

import logging
from collections.abc import Callable
from functools import cached_property
from typing import Any

from models_store.errors import Unavailable
from models_store.store import Store

logger = logging.getLogger("robocast")

# Seconds between looks at an empty SQLite queue. Redis wakes a worker by itself.
POLL = 0.02


class FitQueue:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._run: Callable[[str], None] | None = None

    def send(self, job_id: str, urgent: bool) -> None:
        """Never fails: the job's record is safe, and the workers' sweep sends it again."""
        try:
            self._task(job_id, priority=int(urgent))
        except Exception as error:
            logger.warning("Could not queue job %s: %s", job_id, error)

    def backlog(self) -> int:
        try:
            return self._huey.pending_count()
        except Exception as error:
            raise Unavailable(f"The queue of fits failed: {error}") from error

    def consume(self, run: Callable[[str], None], threads: int) -> None:
        """Call `run` for each message until SIGTERM or SIGINT. It must be called on the main thread."""
        self._run = run
        # huey would log a traceback at each look at a store that is away.
        logging.getLogger("huey.consumer.Worker").addFilter(
            lambda line: line.msg != "Error reading from queue"
        )
        _ = self._task
        self._huey.create_consumer(
            workers=threads, periodic=False, initial_delay=POLL, max_delay=POLL, shutdown_timeout=0
        ).run()

    @cached_property
    def _huey(self) -> Any:
        from huey.serializer import JSONSerializer

        # huey's own serializer is pickle.
        return self._store.backend.huey(name="robocast", serializer=JSONSerializer(), results=False)

    @cached_property
    def _task(self) -> Any:
        def fit(job_id: str) -> None:
            assert self._run is not None
            self._run(job_id)

        return self._huey.task(name="fit")(fit)
