"""The API of one worker process. Run as a module, it prints the OpenAPI document."""

import json
import multiprocessing
import os
import signal
import threading
from functools import partial
from importlib import import_module

from app.kinds import KINDS
from app.logs import set_up_logging
from app.routers import bulk, console, jobs, models, observations, service, versions
from app.runtime import Runtime
from app.settings import Settings
from app.web import documentation
from app.web.access import Access
from app.web.gateway import Gateway
from app.web.routing import Route

TAGS = {
    **{kind.name: kind.about for kind in KINDS.values()},
    "jobs": "Fits that are waiting, running or over.",
    "service": "Health and limits.",
}


def routes() -> list[Route]:
    """For each kind its own queries, then the life cycle that all kinds share."""
    routers = []
    for kind in KINDS.values():
        routers.append(import_module(f"app.routers.{kind.name}").router)
        routers += [shared.router_for(kind) for shared in (observations, models, versions)]
    routers += [bulk.router, jobs.router, service.router, console.router]
    return [route for router in routers for route in router.routes]


def create_app() -> Gateway:
    set_up_logging()
    _stop_with_parent()
    settings, table = Settings(), routes()
    return Gateway(table, partial(documentation.pages, table, TAGS), Access(settings), Runtime(settings))


def _stop_with_parent() -> None:
    """uvicorn's workers would otherwise keep the port after their supervisor was killed."""
    if parent := multiprocessing.parent_process():

        def watch() -> None:
            parent.join()
            os.kill(os.getpid(), signal.SIGTERM)

        threading.Thread(target=watch, daemon=True).start()


if __name__ == "__main__":
    print(json.dumps(documentation.document(routes(), TAGS), indent=1, ensure_ascii=False))
