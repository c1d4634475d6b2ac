"""The shared store: one Redis primary. A space is a hash of values and a sorted set of their keys."""

import secrets
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import redis
from huey import Huey, PriorityRedisHuey
from redis.backoff import NoBackoff
from redis.retry import Retry

from models_store.backends import Address
from models_store.errors import Full, Unavailable, Unusable

# Seconds. A request may wait for one call that hangs and then make its own, and still end within 5 s.
TIMEOUT = 2.0
# After a timeout, calls fail at once for this many seconds, so that requests do not pile up.
REST = 0.5
# A turn ends by itself after this many seconds, in case its holder died.
TURN = 3.0

NAMES = """
local turn = 'robocast:turn'
local function values(space) return 'robocast:values:' .. space end
local function keys(space) return 'robocast:keys:' .. space end
"""

GET = """
local found = {}
for i = 1, #ARGV, 2 do found[#found + 1] = redis.call('HGET', values(ARGV[i]), ARGV[i + 1]) end
return found
"""

SCAN = """
local found = {}
for i, key in ipairs(redis.call('ZRANGEBYLEX', keys(ARGV[1]), '[' .. ARGV[2], '+', 'LIMIT', 0, ARGV[3])) do
    found[i] = {key, redis.call('HGET', values(ARGV[1]), key)}
end
return found
"""

# ARGV is the holder of the turn, then (step, space, key, value) for each step, conditions first. A full Redis
# refuses a script only before its first write, so a commit is never cut short and deleting still works.
COMMIT = """
if (redis.call('GET', turn) or ARGV[1]) ~= ARGV[1] then return 0 end
for i = 2, #ARGV, 4 do
    local step, space, key, value = ARGV[i], ARGV[i + 1], ARGV[i + 2], ARGV[i + 3]
    if step == 'equal' then
        if redis.call('HGET', values(space), key) ~= value then return 0 end
    elseif step == 'absent' then
        if redis.call('HEXISTS', values(space), key) == 1 then return 0 end
    elseif step == 'drop' then
        redis.call('UNLINK', values(space), keys(space))
    elseif step == 'delete' then
        redis.call('HDEL', values(space), key)
        redis.call('ZREM', keys(space), key)
    elseif redis.call('HSET', values(space), key, value) == 1 then
        redis.call('ZADD', keys(space), 0, key)
    end
end
return 1
"""

TAKE_TURN = "return redis.call('SET', turn, ARGV[1], 'NX', 'PX', ARGV[2]) and 1 or 0"
END_TURN = "if redis.call('GET', turn) == ARGV[1] then redis.call('DEL', turn) end"


class RedisBackend:
    remote = True

    def __init__(self, url: str) -> None:
        try:
            # No retries: a commit that was stored but not acknowledged would be made a second time.
            self._client = redis.Redis.from_url(
                url, socket_timeout=TIMEOUT, socket_connect_timeout=TIMEOUT, retry=Retry(NoBackoff(), 0)
            )
        except ValueError as error:
            raise Unusable(
                "The store's URL is not of the form redis://[:PASSWORD@]HOST[:PORT][/DB]."
            ) from error
        scripts = (GET, SCAN, COMMIT, TAKE_TURN, END_TURN)
        self._scripts = {script: self._client.register_script(NAMES + script) for script in scripts}
        self._local = threading.local()
        self._rest_until = 0.0

    def check(self) -> None:
        with self._translated():
            facts: Any = self._client.info()
            # Managed servers may hide CONFIG. Then only INFO speaks.
            with suppress(redis.ResponseError):
                facts |= self._client.config_get("*appendfsync*")
        remedies = [
            remedy
            for wrong, remedy in (
                (facts.get("cluster_enabled"), "cluster-enabled no"),
                (facts.get("role") == "slave", "replicaof no one"),
                (facts.get("aof_enabled") == 0, "appendonly yes"),
                (facts.get("appendfsync", "always") != "always", "appendfsync always"),
                (facts.get("no-appendfsync-on-rewrite") == "yes", "no-appendfsync-on-rewrite no"),
                (facts.get("maxmemory_policy", "").startswith("allkeys"), "maxmemory-policy noeviction"),
            )
            if wrong
        ]
        if remedies:
            raise Unusable(f"This Redis could lose acknowledged uploads. Set: {'; '.join(remedies)}.")

    def get(self, addresses: Sequence[Address]) -> list[bytes | None]:
        return self._run(GET, [part for address in addresses for part in address])

    def scan(self, space: str, start: str, limit: int) -> list[tuple[str, bytes]]:
        return [(key.decode(), value) for key, value in self._run(SCAN, [space, start, limit])]

    @contextmanager
    def turn(self, contended: bool) -> Iterator[None]:
        # Only for fairness: conditions keep a commit right even if its turn has run out.
        self._local.holder = holder = secrets.token_hex(8)
        deadline = time.monotonic() + TURN
        while (
            contended and time.monotonic() < deadline and not self._run(TAKE_TURN, [holder, int(TURN * 1000)])
        ):
            time.sleep(0.001)
        try:
            yield
        finally:
            if contended:
                with suppress(Unavailable):
                    self._run(END_TURN, [holder])

    def commit(
        self,
        expected: Mapping[Address, bytes | None],
        drops: Collection[str],
        writes: Mapping[Address, bytes | None],
    ) -> bool:
        steps: list[str | bytes] = [self._local.holder]
        for address, value in expected.items():
            steps += ("absent", *address, "") if value is None else ("equal", *address, value)
        for space in drops:
            steps += ("drop", space, "", "")
        for address, value in writes.items():
            steps += ("delete", *address, "") if value is None else ("put", *address, value)
        return bool(self._run(COMMIT, steps))

    def huey(self, **options: object) -> Huey:
        return PriorityRedisHuey(connection_pool=self._client.connection_pool, **options)

    def _run(self, script: str, arguments: Sequence[str | bytes | int]) -> Any:
        with self._translated():
            return self._scripts[script](args=arguments)

    @contextmanager
    def _translated(self) -> Iterator[None]:
        if time.monotonic() < self._rest_until:
            raise Unavailable("Redis is not answering.")
        try:
            yield
        except redis.OutOfMemoryError as error:
            raise Full("Redis is full. Raise its maxmemory, or delete models or old observations.") from error
        except redis.TimeoutError as error:
            self._rest_until = time.monotonic() + REST
            raise Unavailable("Redis is not answering.") from error
        except redis.RedisError as error:
            raise Unavailable(f"Redis failed: {error}") from error
