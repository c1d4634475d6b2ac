"""uvicorn's HTTP connection, with the limits on slow and endless requests that it lacks."""

import asyncio
from functools import cache

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from app.limits import MB
from app.settings import Settings

MAX_HEAD = MB
# A body must grow by this many bytes within `max_stall_seconds`.
HEADWAY = 16 * 1024


@cache
def _patience() -> float:
    return Settings().max_stall_seconds


class Connection(HttpToolsProtocol):
    """Closes a connection that sends nothing, stalls inside a request, or sends endless headers."""

    _timer: asyncio.TimerHandle | None = None
    _incomplete = _in_head = True
    # Bytes since the head began or, in a body, since the last look.
    _received = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._timer = self.loop.call_later(_patience(), self._look)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._incomplete:
            self._received += len(data)
            if self._in_head and self._received > MAX_HEAD:
                self.send_400_response("The request's headers are over 1 MB.")
            elif self._timer is None:
                self._timer = self.loop.call_later(_patience(), self._look)

    def on_message_begin(self) -> None:
        self._incomplete, self._in_head, self._received = True, True, 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._in_head = False
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        # After a reply that came before the body's end, uvicorn does not time the idle connection. So we do.
        if self.cycle is None or not self.cycle.response_complete:
            self._incomplete = False
            self._stop_timer()
        super().on_message_complete()

    def _look(self) -> None:
        if not self._in_head and (self._received >= HEADWAY or self.flow.read_paused):
            self._received, self._timer = 0, self.loop.call_later(_patience(), self._look)
        # A connection that has become a WebSocket is no longer ours.
        elif self in self.connections:
            self.transport.close()

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
