"""Queries that take columns, as JSON or as any table."""

from collections.abc import Callable, Collection, Sequence

from app.formats.columns import Column, Rows
from app.formats.tables import read_query
from app.schemas.models import TableParams
from app.web.call import Call
from app.web.replies import Reply
from services.face import Json, KindSettings

TABLE = "A table with the same columns, in any format that uploads take."
# JSON up to this many bytes, a hundred rows or so, is answered without leaving the event loop.
SMALL_QUERY = 2048


async def answer_rows(
    call: Call,
    wanted: Sequence[Column],
    params: TableParams,
    settings: KindSettings,
    answer: Callable[[Rows], Json],
    extras: Collection[str] = (),
) -> Reply:
    """Read the body's columns, and the JSON fields named in `extras`, and reply with what `answer` makes of them."""
    data = await call.file()
    options = params.options(call.runtime.limits, settings)
    light = len(data) <= SMALL_QUERY and data.startswith(b"{")
    return await call.runtime.compute(
        lambda: Reply(answer(read_query(data, wanted, options, extras))), heavy=not light
    )
