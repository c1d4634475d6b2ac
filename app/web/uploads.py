"""Choosing where an upload is read and stored."""

from collections.abc import Callable

from app.formats.tables import is_json
from app.web.call import SMALL_BODY, Call
from app.web.errors import Relayed
from services.face import Json


async def take_upload(call: Call, work: Callable[..., Json], *arguments: object) -> Json:
    """Run `work(store, limits, body, *arguments)`, a module's function whose arguments and result are JSON."""
    runtime, data = call.runtime, await call.file()
    # Only small text is surely little work: a small packed file may hold millions of rows.
    if len(data) <= SMALL_BODY and (data.isascii() or is_json(data)):
        return await runtime.io(work, runtime.store, runtime.limits, data, *arguments)
    reply = await runtime.readers.ask(
        {"work": f"{work.__module__}:{work.__name__}", "arguments": arguments}, data
    )
    if "problem" in reply:
        raise Relayed(reply["problem"])
    return reply["result"]
