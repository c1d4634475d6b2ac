"""The fitted models held in this process, kept in step with the store."""

import asyncio
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache

from app import metrics
from app.kind import Active, AnyKind, Kind, M, S
from models_store import artifact, blobs, models
from models_store.errors import Conflict, Damaged, Outdated, Unavailable
from models_store.models import FRESH, ModelRecord
from models_store.store import Store
from services.errors import InvalidInput

# How long a query waits for a remote store before it is answered from the cache.
PATIENCE = 0.4
# A model that nobody has asked about for this many seconds is checked all the same.
IDLE = 30.0
# What a model takes in memory beyond its arrays.
OVERHEAD = 8192

Key = tuple[str, str]


@dataclass(frozen=True)
class _Entry:
    active: Active[Any, Any]
    settings: dict[str, Any]
    size: int
    checked: float

    def holds(self, record: ModelRecord) -> bool:
        return (self.active.id, self.active.version) == (record.id, record.version or 0)


@dataclass(eq=False)
class _Check:
    """One look at the store, shared by all the requests that need it."""

    started: float
    answered: bool = False
    results: "asyncio.Future[dict[str, _Entry | Exception]]" = field(init=False)


class ModelCache:
    """Used from the event loop only."""

    def __init__(self, store: Store, max_bytes: int) -> None:
        self._store = store
        self._entries: LRUCache[Key, _Entry] = LRUCache(max_bytes, lambda entry: min(entry.size, max_bytes))
        self._checks: dict[Key, _Check] = {}
        self._next_recheck: dict[str, float] = {}
        # Threads of its own, so that neither uploads nor loads can make the store seem silent.
        self._looking, self._loading = ThreadPoolExecutor(16, "look"), ThreadPoolExecutor(4, "load")

    @property
    def holds_any(self) -> bool:
        return bool(self._entries)

    async def active(self, kind: Kind[S, M], name: str) -> Active[S, M]:
        entry = self._entries.get((kind.name, name))
        if entry and time.monotonic() - entry.checked < FRESH:
            return entry.active
        found = (await self.many(kind, [name]))[name]
        if isinstance(found, Exception):
            raise found
        return found

    async def many(self, kind: Kind[S, M], names: Sequence[str]) -> dict[str, Active[S, M] | Exception]:
        """For each name its model, or the reason why there is none."""
        asked = time.monotonic()
        self._recheck_idle(kind, asked)
        found: dict[str, Active[S, M] | Exception] = {}
        while waiting := {name: self._entries.get((kind.name, name)) for name in names if name not in found}:
            fresh = {
                name: entry.active
                for name, entry in waiting.items()
                if entry and asked - entry.checked < FRESH
            }
            found |= fresh
            due = {name: entry for name, entry in waiting.items() if name not in fresh}
            self._start(
                kind, {name: entry for name, entry in due.items() if (kind.name, name) not in self._checks}
            )
            for name, check in [(name, self._checks[kind.name, name]) for name in due]:
                if (outcome := await self._outcome(check, name, due[name], asked)) is not None:
                    found[name] = outcome
        return found

    def _recheck_idle(self, kind: AnyKind, now: float) -> None:
        """Nobody asks about a deleted model, so nothing else would free its memory."""
        if now > self._next_recheck.get(kind.name, 0):
            self._next_recheck[kind.name] = now + IDLE
            own = {key: self._entries[key] for key in list(self._entries) if key[0] == kind.name}
            idle = [
                key for key, entry in own.items() if now - entry.checked > IDLE and key not in self._checks
            ]
            self._start(kind, {key[1]: own[key] for key in idle})

    async def _outcome(
        self, check: _Check, name: str, held: _Entry | None, asked: float
    ) -> Active[Any, Any] | Exception | None:
        """None if the check began too long before the request to speak for it."""
        if held and self._store.backend.remote and not check.answered and not check.results.done():
            await asyncio.wait([check.results], timeout=max(check.started + PATIENCE - time.monotonic(), 0))
            if not check.answered:
                return held.active
        result = (await asyncio.shield(check.results))[name]
        if isinstance(result, Unavailable):
            return held.active if held and not check.answered else result
        if asked - check.started >= FRESH:
            return None
        return result.active if isinstance(result, _Entry) else result

    def _start(self, kind: AnyKind, held: dict[str, _Entry | None]) -> None:
        if not held:
            return
        check, loop = _Check(time.monotonic()), asyncio.get_running_loop()
        self._checks.update({(kind.name, name): check for name in held})

        async def run() -> dict[str, _Entry | Exception]:
            try:
                results, changed = await loop.run_in_executor(self._looking, self._look, kind, held, check)
                if changed:
                    results |= await loop.run_in_executor(
                        self._loading, self._load, kind, held, changed, check
                    )
            finally:
                for name in held:
                    del self._checks[kind.name, name]
            for name, result in results.items():
                if isinstance(result, _Entry):
                    self._entries[kind.name, name] = result
                elif check.answered:
                    self._entries.pop((kind.name, name), None)
            return results

        check.results = asyncio.ensure_future(run())

    def _look(
        self, kind: AnyKind, held: dict[str, _Entry | None], check: _Check
    ) -> tuple[dict[str, _Entry | Exception], dict[str, ModelRecord]]:
        """The outcome for each name that needs no loading, and the record of each that does."""
        try:
            records = models.find_many(self._store, kind.name, list(held))
        except Unavailable as error:
            metrics.STORE_ERRORS.inc()
            return dict.fromkeys(held, error), {}
        check.answered = True
        results: dict[str, _Entry | Exception] = {}
        changed = {}
        for (name, entry), record in zip(held.items(), records, strict=True):
            if record is None:
                results[name] = models.missing(kind.name, name)
            elif entry and entry.holds(record) and entry.settings == record.settings:
                results[name] = _Entry(entry.active, entry.settings, entry.size, check.started)
            else:
                changed[name] = record
        return results, changed

    def _load(
        self, kind: AnyKind, held: dict[str, _Entry | None], changed: dict[str, ModelRecord], check: _Check
    ) -> dict[str, _Entry | Exception]:
        results: dict[str, _Entry | Exception] = {}
        for name, record in changed.items():
            try:
                results[name] = self._entry(kind, record, held[name], check.started)
            except Outdated:
                results[name] = Unavailable("The version was removed while it was being loaded. Ask again.")
            except (Conflict, Unavailable, Damaged, InvalidInput) as error:
                results[name] = error
        return results

    def _entry(self, kind: AnyKind, record: ModelRecord, held: _Entry | None, now: float) -> _Entry:
        settings, size, source = kind.settings.model_validate(record.settings), OVERHEAD, ""
        if record.version:
            blob = record.artifacts[record.version]
            same = held and held.holds(record)
            model = (
                held.active.model
                if held and same
                else kind.open(artifact.decode(blobs.read(self._store, blob)))
            )
            size, source = size + max(blob.size, getattr(model, "nbytes", 0)), blob.id
        elif kind.unfitted:
            model = kind.unfitted(settings)
        else:
            raise models.not_fitted(record)
        return _Entry(
            Active(record.id, record.version or 0, settings, model, source), record.settings, size, now
        )
