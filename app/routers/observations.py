"""A kind's observations: uploading, reading back and removing."""

from contextlib import suppress
from typing import Annotated, Literal

from fastapi import Query
from starlette.responses import Response

from app.formats.tables import parse_times, write_table
from app.ingest import ingest
from app.kind import AnyKind
from app.lifecycle import records, uploads
from app.overload import Busy
from app.routers.jobs import check_wait, start_and_follow
from app.schemas.models import (
    ChangedName,
    IdempotencyKey,
    ModelName,
    Removed,
    TableParams,
    Uploaded,
)
from app.web.access import Role
from app.web.call import Call
from app.web.replies import PARQUET, download
from app.web.routing import Body, Router
from app.web.uploads import take_upload
from models_store import models
from models_store.errors import NotFound, Unavailable
from models_store.models import OBSERVATIONS
from services.errors import InvalidInput
from services.face import Json

MEDIA_TYPES = {"csv": "text/csv", "parquet": PARQUET}


def router_for(kind: AnyKind) -> Router:
    router = Router(f"/v1/{kind.name}/{{name}}/observations", kind.name)
    body = Body(kind.upload_schema, file="A file of observations. Its format is recognised by its content.")
    Params = Annotated[kind.upload_params, Query()]  # type: ignore[name-defined]

    @router.route("POST", "", Role.WRITE, body=body, reply=Uploaded, status=201)
    async def upload(call: Call, name: ChangedName, params: Params, key: IdempotencyKey = None) -> Json:
        """Upload observations.

        Send JSON, or a file: choose `multipart/form-data` as the body's type to pick one. All rows are stored
        or none, and the reply comes once they are on disk. A row with an empty value is skipped and counted.
        The first upload creates the model.
        """
        if params.replace:
            call.require(Role.ADMIN)
        check_wait(call.runtime, params.wait or 0)
        given = params.model_dump(mode="json", exclude_unset=True, by_alias=True)
        reply = await take_upload(call, ingest, kind.name, name, given, key)
        if job_id := reply.get("job"):
            # The rows are stored, so nothing that happens to their fit may look like a failed upload.
            reply["job"] = None
            with suppress(Unavailable, NotFound, Busy):
                reply["job"] = await start_and_follow(call.runtime, job_id, params.wait or 0)
        return reply

    @router.route("GET", "", Role.READ, reply=tuple(MEDIA_TYPES.values()))
    async def get_observations(
        call: Call,
        name: ModelName,
        format: Annotated[Literal["csv", "parquet"], Query(description="Of the file.")] = "csv",
    ) -> Response:
        """Download the observations.

        All rows come back in the order of their uploads and at full precision. The file uploads again unchanged.
        """
        _, logs = await call.runtime.io(records.read_inputs, call.runtime.store, kind, name)
        data = await call.runtime.compute(lambda: write_table(logs[OBSERVATIONS], kind.columns, format))
        return download(data, f"{name}.{format}", MEDIA_TYPES[format])

    @router.route("DELETE", "", Role.ADMIN, reply=Removed)
    async def remove_observations(
        call: Call,
        name: ChangedName,
        batch: Annotated[str | None, Query(description="The upload to take back.")] = None,
        before: Annotated[
            str | None, Query(description="Drop the rows before this time.", examples=["0"])
        ] = None,
    ) -> Json:
        """Take back an upload, or drop old rows.

        Give exactly one of `batch` and `before`. Versions that were fitted on the rows stay as they are.
        """
        runtime = call.runtime
        if batch is not None and before is None:
            return await runtime.io(uploads.take_back, runtime.store, kind, name, batch)
        if batch is not None or before is None:
            raise InvalidInput(
                "Give exactly one of ?batch= (take back an upload) and ?before= (drop older rows)."
            )
        model = await runtime.io(models.get, runtime.store, kind.name, name)
        options = TableParams().options(runtime.limits, uploads.settings_for(kind, model))
        return await runtime.io(
            uploads.drop_before, runtime.store, kind, name, parse_times([before], "before", options)[0]
        )

    return router
