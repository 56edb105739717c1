"""Middleware for FastAPI, Starlette and other ASGI applications on asyncio."""

import asyncio
import zlib
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any, TypeAlias, overload

from weirgate._errors import InputError, WeirgateError
from weirgate._functions import Function, Functions, awaited
from weirgate._native import PROBLEM_JSON, Decision, Engine, Hold
from weirgate._uvicorn import refuse_open_proxy
from weirgate._values import Rates, attribute_dict, options_json
from weirgate._waiting import awaiting

__all__ = ["RateLimitMiddleware"]

Scope: TypeAlias = MutableMapping[str, Any]
Message: TypeAlias = MutableMapping[str, Any]
Receive: TypeAlias = Callable[[], Awaitable[Message]]
Send: TypeAlias = Callable[[Message], Awaitable[None]]
Application: TypeAlias = Callable[[Scope, Receive, Send], Awaitable[None]]

_UNLIMITED = Decision._unlimited()
_RESPONSE_STARTS = ("http.response.start", "websocket.accept", "websocket.http.response.start")


class RateLimitMiddleware:
    """Limits HTTP requests and WebSocket handshakes, and sets `request.state.rate_limit`.

        app.add_middleware(RateLimitMiddleware, limit="100/minute")

    The functions `attributes(request)`, `skip(request)` and `handler(request, decision)` may be async, and get
    Starlette's `HTTPConnection`. `was_successful(request, status)` may not be async.
    """

    # Starlette's types need `app` to be positional, and its older versions pass it by name.
    @overload
    def __init__(self, app: Application, /, limit: Rates | None = None, **options: Any) -> None: ...
    @overload
    def __init__(self, *, app: Application, limit: Rates | None = None, **options: Any) -> None: ...
    def __init__(self, app: Application, limit: Rates | None = None, **options: Any) -> None:  # type: ignore[misc]
        self._app = app
        self._has_started = False
        self._mistake: WeirgateError | None = None
        try:
            self._functions = Functions(options)
            options["limit"], custom = limit, self._functions.attributes is not None
            self._engine = Engine(options_json(options), name=_name(options, self._functions), custom_attributes=custom)
        except WeirgateError as mistake:
            # Starlette builds middleware inside the lifespan call, where a server takes an exception to mean only
            # that lifespans are not supported, and starts all the same.
            self._mistake = mistake

    def metrics(self) -> str:
        """This process's metrics, in Prometheus's text format."""
        return self._engine.metrics()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not self._has_started:
            await self._start(scope, receive, send)
        if scope["type"] not in ("http", "websocket"):
            return await self._app(scope, receive, send)

        state = scope.setdefault("state", {})
        decision = await self._decide(scope, state.get("rate_limit"))
        if decision is None:
            state.setdefault("rate_limit", _UNLIMITED)
            return await self._app(scope, receive, send)
        state["rate_limit"] = decision

        def send_with_headers(message: Message) -> Awaitable[None]:
            if message["type"] in _RESPONSE_STARTS:
                message = {**message, "headers": decision._asgi_headers(message.get("headers", ()))}
            return send(message)

        if decision._needs_only_headers:
            await self._app(scope, receive, send_with_headers)
        elif decision.allowed:
            await self._run(decision, scope, receive, send_with_headers)
        else:
            await self._refuse(decision, scope, receive, send_with_headers)

    async def _start(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if self._mistake:
                raise type(self._mistake)(*self._mistake.args)
            if self._engine.enabled:
                refuse_open_proxy()
        except WeirgateError as mistake:
            if scope["type"] == "lifespan":
                await receive()
                await send({"type": "lifespan.startup.failed", "message": f"Weirgate: {mistake}"})
            raise
        self._needs_user = self._engine.needs_user
        self._has_started = True

    async def _decide(self, scope: Scope, earlier: Decision | None) -> Decision | None:
        functions, attributes, user = self._functions, None, None
        if not self._engine.enabled or (functions.skip and await awaited(functions.skip(_request(scope)))):
            return None
        if functions.attributes:
            attributes = attribute_dict(await awaited(functions.attributes(_request(scope))))
        if self._needs_user and "user" in scope and not (attributes and attributes.get("user") is not None):
            user = _signed_in(scope["user"])
        result = self._engine.admit_asgi(scope, user, attributes, earlier)
        decision: Decision = await awaiting(result)
        return decision

    async def _run(self, decision: Decision, scope: Scope, receive: Receive, send: Send) -> None:
        reporter = _CompletionReporter(decision._take_hold(), self._functions.was_successful, scope, receive, send)
        try:
            if decision._wait_ms:
                await asyncio.sleep(decision._wait_ms / 1000)
            await self._app(scope, reporter.receive, reporter.send)
        except Exception:
            reporter.finish(500)
            raise
        finally:
            reporter.finish(reporter.status)

    async def _refuse(self, decision: Decision, scope: Scope, receive: Receive, send: Send) -> None:
        prefix = "websocket." if scope["type"] == "websocket" else ""
        if prefix and "websocket.http.response" not in scope.get("extensions", ()):
            return await send({"type": "websocket.close"})
        if self._functions.handler:
            response: Application = await awaited(self._functions.handler(_request(scope), decision))
            return await response(scope, receive, send)
        body = decision._body
        headers = [(b"content-type", PROBLEM_JSON.encode()), (b"content-length", b"%d" % len(body))]
        await send({"type": f"{prefix}http.response.start", "status": decision.status, "headers": headers})
        await send({"type": f"{prefix}http.response.body", "body": body})


class _CompletionReporter:
    """Watches a request that holds a slot, or whose outcome or size counts."""

    def __init__(
        self, hold: Hold | None, was_successful: Function | None, scope: Scope, receive: Receive, send: Send
    ) -> None:
        self._hold, self._was_successful = hold, was_successful
        self._scope, self._receive, self._send = scope, receive, send
        self._read = self._written = 0
        self.status: int | None = None

    async def receive(self) -> Message:
        message = await self._receive()
        self._read += _size(message)
        return message

    async def send(self, message: Message) -> None:
        kind = message["type"]
        if kind in _RESPONSE_STARTS:
            self.status = message.get("status", 101)
        elif kind == "websocket.close" and self.status is None:
            self.status = 403
        self._written += _size(message)
        await self._send(message)
        # Background tasks may keep the application running after its response has ended.
        if kind == "http.response.body" and not message.get("more_body"):
            self.finish(self.status)

    def finish(self, status: int | None) -> None:
        hold, self._hold, success = self._hold, None, None
        if hold is None:
            return
        if status and self._was_successful:
            try:
                success = bool(self._was_successful(_request(self._scope), status))
            except BaseException:
                hold.finish(None, None, self._read, self._written)
                raise
        hold.finish(status, success, self._read, self._written)


def _name(options: dict[str, Any], functions: Functions) -> str:
    """Names a limit by its options.

    Order of creation varies, since Starlette builds a mounted application's middleware on its first request.
    """
    rule = options_json({name: options[name] for name in sorted(options) if name != "store"})
    described = [getattr(function, "__qualname__", "") for function in (functions.attributes, functions.skip)]
    return f"asgi-{zlib.crc32(repr((rule, described)).encode()):08x}"


def _size(message: Message) -> int:
    return len(message.get("body") or message.get("bytes") or (message.get("text") or "").encode())


def _request(scope: Scope) -> Any:
    # Only an application that gives functions needs Starlette.
    from starlette.requests import HTTPConnection

    return HTTPConnection(scope)


def _signed_in(user: Any) -> str | None:
    if not getattr(user, "is_authenticated", False):
        return None
    for name in ("identity", "pk", "id", "username"):
        try:
            return str(getattr(user, name))
        except (AttributeError, NotImplementedError):
            continue
    raise InputError(f"{type(user).__name__} has no `identity`: give it one, or return `user` from `attributes`")
