"""Replies as JSON. Arrays become lists, and NaN becomes null."""

from collections.abc import Mapping

import numpy as np
import orjson
from pydantic import BaseModel
from starlette.responses import Response


def encode(content: object) -> bytes:
    return orjson.dumps(content, _plain, orjson.OPT_SERIALIZE_NUMPY)


class Reply(Response):
    media_type = "application/json"

    def render(self, content: object) -> bytes:
        return encode(content)


def download(
    data: bytes, filename: str, media_type: str, headers: Mapping[str, str] | None = None
) -> Response:
    """A file to save. Its name must need no quoting, as a model's name never does."""
    disposition = {"Content-Disposition": f'attachment; filename="{filename}"'}
    return Response(data, media_type=media_type, headers={**disposition, **(headers or {})})


def _plain(value: object) -> object:
    """What orjson does not take by itself: strided arrays, arrays of text, and pydantic models."""
    if isinstance(value, np.ndarray):
        return value.tolist() if value.flags.c_contiguous else np.ascontiguousarray(value)
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    raise TypeError(f"{type(value).__name__} cannot be sent as JSON")
