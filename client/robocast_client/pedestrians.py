"""Who is coming? Direction, entering, leaving and interest."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from robocast_client import replies
from robocast_client.encoding import Array, Number, Numbers, Time, Times, encode, given
from robocast_client.files import File, colour_image, depth_image
from robocast_client.model import Model
from robocast_client.uploads import UploadOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack


Ids = Sequence[int | str | Array] | int | str | Array


class Pedestrians(Model):
    kind = "pedestrians"

    def upload(
        self, id: Ids, t: Times, x: Numbers, y: Numbers, **options: Unpack[UploadOptions]
    ) -> replies.Receipt:
        """Store past tracks. The rows of one person share an `id`."""
        return self._upload({"id": id, "t": t, "x": x, "y": y}, options)

    def analyze(
        self, id: Ids, t: Times, x: Numbers, y: Numbers, *, robot: Numbers | None = None
    ) -> replies.Analysis:
        """Judge each row from its own track's rows up to it, and store nothing."""
        return self._post("/analyze", given(id=id, t=t, x=x, y=y, robot=robot))

    def frame(
        self,
        t: Time,
        people: Sequence[Mapping[str, Any]] | None = None,
        *,
        camera: str | None = None,
        robot_pose: Numbers | None = None,
        depth: File | Array | None = None,
        image: File | Array | None = None,
    ) -> replies.FrameReply:
        """Follow the people in a camera's next frame, and count their crossings.

        Args:
            people: Each has `x` and `y` on the map, or a `box` in the image. With None, the service looks for
                them in `image`.
            robot_pose: x, y and yaw.
            depth: A file, or an array of uint16 millimetres or float metres.
            image: A file, or an array of red, green and blue.
        """
        frame = given(t=t, people=people, camera=camera, robot_pose=robot_pose)
        images = given(
            depth=None if depth is None else depth_image(depth),
            image=None if image is None else colour_image(image),
        )
        if not images:
            return self._post("/frames", frame, live=True)
        return self._post("/frames", None, files={"frame": encode(frame), **images}, live=True)

    def counts(
        self, start: Time | None = None, end: Time | None = None, step: Number | None = None
    ) -> replies.Counts:
        """Who went in and out of each entrance, in bins of `step` seconds."""
        return self._get("/counts", **{"from": start}, to=end, step=step)

    def events(self, after: int = 0) -> Iterator[replies.Event]:
        """The crossings and moments of interest whose `number` is above `after`."""
        return self._connection.pages(f"{self._path}/events", "events", after)
