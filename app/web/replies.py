"""Replies as JSON. Arrays become lists, and NaN becomes null."""

from collections.abc import Mapping

import numpy as np
import orjson
from pydantic import BaseModel
from starlette.responses import Response

ARROW, PARQUET = "application/vnd.apache.arrow.stream", "application/vnd.apache.parquet"


def encode(content: object) -> bytes:
    return orjson.dumps(content, _plain, orjson.OPT_SERIALIZE_NUMPY)


class Reply(Response):
    def __init__(self, content: object, status: int = 200, media_type: bytes = b"application/json") -> None:
        # What Response would set up, at a fifth of the cost.
        self.status_code, self.body, self.background = status, encode(content), None
        self.raw_headers = [(b"content-type", media_type), (b"content-length", b"%d" % len(self.body))]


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
