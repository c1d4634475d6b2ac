"""Replies as JSON, or as a file to save."""

from collections.abc import Mapping

from starlette.responses import Response

from app.formats.json_text import encode

ARROW, PARQUET = "application/vnd.apache.arrow.stream", "application/vnd.apache.parquet"


class Reply(Response):
    media_type = "application/json"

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
