"""The WebSocket form of classify."""

import json
import socket

import pytest
from websockets.exceptions import InvalidStatus
from websockets.frames import Frame, Opcode
from websockets.sync.client import connect

from app.formats.json_text import encode
from tests.lidar.scenes import arrays, assert_same, classify, part
from tests.support.calls import created, new_path, ok, post


def opened(server, path, **options):
    return connect(f"ws://127.0.0.1:{server.port}{path}/stream", proxy=None, **options)


def ask(stream, body):
    stream.send(encode(body).decode())
    return json.loads(stream.recv(timeout=60))


def test_the_stream_equals_classify_and_outlives_a_bad_message(server, path, visited):
    frames, replies = part(visited.frames, slice(140)), []
    with opened(server, path) as stream:
        for row in range(60):
            replies.append(ask(stream, part(frames, slice(row, row + 1))))
        bad = ask(stream, part(frames, slice(60, 61)) | {"ranges": [1.0]})
        stream.send("hello")
        assert json.loads(stream.recv(timeout=60))["status"] == bad["status"] == 422
        assert "4 sensors" in bad["detail"]
        stream.send(encode(part(frames, slice(60, 120))))
        replies.append(json.loads(stream.recv(timeout=60)))
    with opened(server, path) as resumed:
        replies.append(ask(resumed, part(frames, slice(120, 140)) | {"context": replies[-1]["context"]}))
    assert_same(arrays(*replies), classify(server.api, path, frames))


def test_a_stream_follows_new_versions_and_ends_with_its_model(server, path, visited):
    api, copy, frame = server.api, new_path("lidar"), part(visited.frames, slice(1))
    artifact = api.get(f"{path}/artifact").content
    ok(api.put(f"{copy}/artifact", content=artifact))
    with opened(server, copy) as stream:
        assert ask(stream, frame)["version"] == 1
        ok(api.put(f"{copy}/artifact", content=artifact))
        assert ask(stream, frame)["version"] == 2
        api.delete(copy)
        assert ask(stream, frame)["status"] == 404


def test_a_missing_or_unfitted_model_refuses_the_handshake(server):
    for path, status in (new_path("lidar"), 404), (created(server.api, "lidar"), 409):
        with pytest.raises(InvalidStatus) as refused, opened(server, path):
            pass
        assert refused.value.response.status_code == status


def test_a_client_that_does_not_read_is_soon_unable_to_send(server, path, visited):
    """Were the server to go on reading, it would have to hold either the messages or their replies."""
    body = encode(part(visited.frames, slice(100))) + b" " * 100_000
    message = Frame(Opcode.TEXT, body).serialize(mask=True)
    handshake = (
        f"GET {path}/stream HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
        "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as deaf:
        deaf.sendall(handshake.encode())
        assert deaf.recv(1000).startswith(b"HTTP/1.1 101")
        deaf.settimeout(1.5)
        # Far more than the sockets' buffers hold.
        with pytest.raises(TimeoutError):
            [deaf.sendall(message) for _ in range(1000)]
        ok(post(server.api, f"{path}/classify", part(visited.frames, slice(1))))
