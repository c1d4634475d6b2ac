"""The ASGI application: every request is matched and has its key checked here, before any handler runs."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache

from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketDisconnect, WebSocketState

from app.runtime import Runtime
from app.web.access import Access, Role, require
from app.web.call import Call, Socket
from app.web.errors import WrongMethod, problem, problem_reply
from app.web.replies import Reply, encode
from app.web.routing import WEBSOCKET, Route
from models_store.errors import NotFound


class Gateway:
    """Args:
    pages: Builds the app for everything outside `/v1` that is no route: the documentation and its files.
    """

    def __init__(
        self, routes: Sequence[Route], pages: Callable[[], ASGIApp], access: Access, runtime: Runtime
    ) -> None:
        self._pages, self._access, self._runtime = cache(pages), access, runtime
        # By the first two parts of the path and the last, where that is fixed, so that few patterns are tried.
        self._routes: dict[tuple[str, ...], list[Route]] = defaultdict(list)
        for route in routes:
            parts = route.path.split("/")
            self._routes[(*parts[1:3], "" if "{" in parts[-1] else parts[-1])].append(route)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer: ASGIApp | None
        try:
            answer = await self._answer(scope, receive, send)
        except Exception as error:
            answer = problem_reply(error)
        if answer is not None:
            await answer(scope, receive, send)

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> ASGIApp | None:
        role = self._access.role(scope)
        method = scope.get("method", WEBSOCKET)
        try:
            route, path = self._match("GET" if method == "HEAD" else method, scope["path"])
        except (NotFound, WrongMethod) as error:
            if isinstance(error, NotFound) and method != WEBSOCKET and not scope["path"].startswith("/v1"):
                return self._pages()
            require(role, Role.READ)
            raise
        require(role, route.needs)

        call = Socket(scope, receive, send) if method == WEBSOCKET else Call(scope, receive, send)
        call.runtime, call.role = self._runtime, role
        arguments = route.parameters.bind(call, path)
        if isinstance(call, Socket):
            await _converse(route, call, arguments)
            return None
        result = await route.handler(call, **arguments)
        return result if isinstance(result, Response) else Reply(result, route.status)

    def _match(self, method: str, path: str) -> tuple[Route, dict[str, str]]:
        parts, allowed = path.split("/"), set()
        for last in (parts[-1], ""):
            for route in self._routes.get((*parts[1:3], last), ()):
                if match := route.pattern.fullmatch(path):
                    if route.method == method:
                        return route, match.groupdict()
                    allowed.add(route.method)
        if allowed:
            raise WrongMethod(allowed)
        raise NotFound(f"There is nothing at {path!r:.200}. /docs lists the calls.")


async def _converse(route: Route, socket: Socket, arguments: dict[str, object]) -> None:
    """An error before the handshake is an HTTP reply. After it, it is the last message."""
    try:
        await route.handler(socket, **arguments)
    except WebSocketDisconnect:
        pass
    except Exception as error:
        if socket.application_state is WebSocketState.CONNECTING:
            raise
        if socket.application_state is socket.client_state is WebSocketState.CONNECTED:
            content = problem(error)
            await socket.send_text(encode(content).decode())
            # RFC 6455: 1008 is a message that breaks the rules, and 1011 a fault of the server.
            await socket.close(1008 if content["status"] < 500 else 1011)
