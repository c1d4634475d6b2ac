"""What does an arm sense? This is perception, not a rated safety function."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from robocast_client import replies
from robocast_client.encoding import Array, Rows, Times, given
from robocast_client.files import FILE_TYPES, File, depth_image
from robocast_client.model import Model
from robocast_client.uploads import UploadOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack

# One for each frame.
Images = Sequence[File | Array] | File | Array


class Lidar(Model):
    """`q`, `dq` and `ranges` are frames × joints or sensors. With a single `t` they may be flat."""

    kind = "lidar"

    def upload(
        self,
        t: Times,
        q: Rows,
        ranges: Rows,
        *,
        dq: Rows | None = None,
        labels: Sequence[Sequence[str | None]] | Array | None = None,
        depth: Images | None = None,
        **options: Unpack[UploadOptions],
    ) -> replies.Receipt:
        """Store frames of normal work, with nobody near the arm."""
        return self._upload(_frames(t, q, ranges, dq, depth) | given(labels=labels), options)

    def stream(self) -> LidarStream:
        """Start judging one arm's frames. Keep the stream for as long as the arm runs."""
        return LidarStream(self)


class LidarStream:
    """Carries one arm's history from call to call, so that any worker can take its next frames."""

    def __init__(self, model: Lidar) -> None:
        self._model = model
        self.context: str | None = None

    def classify(
        self,
        t: Times,
        q: Rows,
        ranges: Rows,
        *,
        dq: Rows | None = None,
        depth: Images | None = None,
    ) -> replies.Classification:
        """Label the next frame or frames. An error leaves the history as it was: treat it as not clear."""
        body = _frames(t, q, ranges, dq, depth) | given(context=self.context)
        reply: replies.Classification = self._model._post("/classify", body, live=True)
        self.context = reply["context"]
        return reply


def _frames(t: Times, q: Rows, ranges: Rows, dq: Rows | None, depth: Images | None) -> dict[str, Any]:
    return {"t": t, "q": q, "ranges": ranges} | given(dq=dq, depth=None if depth is None else _base64(depth))


def _base64(images: Any) -> list[str]:
    is_single = isinstance(images, FILE_TYPES) or getattr(images, "ndim", 0) == 2
    return [base64.b64encode(depth_image(image)).decode() for image in ([images] if is_single else images)]
