"""What one API process shares between its requests."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import ParamSpec, TypeVar

from app.model_cache import ModelCache
from app.settings import Settings
from models_store.queue import FitQueue
from models_store.store import Store

P = ParamSpec("P")
T = TypeVar("T")


class Runtime:
    def __init__(self, settings: Settings) -> None:
        self.limits = settings.limits
        self.store = Store(settings.store)
        self.queue = FitQueue(self.store)
        self.models = ModelCache(self.store, settings.cache_bytes)
        # Many, because they mostly wait, and because commits that wait together share one sync.
        self._waiting = ThreadPoolExecutor(48, "store")
        # Few, because each may hold a large body and its arrays.
        self._computing = ThreadPoolExecutor(4, "compute")

    async def io(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a call to the store off the event loop."""
        return await asyncio.get_running_loop().run_in_executor(self._waiting, partial(work, *args, **kwargs))

    async def compute(self, work: Callable[[], T], heavy: bool = True) -> T:
        """Run heavy work off the event loop. Under a millisecond or so, it is quicker done in place."""
        return await asyncio.get_running_loop().run_in_executor(self._computing, work) if heavy else work()
