"""Middleware for FastAPI, Starlette and other ASGI applications on asyncio."""

import asyncio
import importlib
import sys
import zlib
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any, TypeAlias, overload

from weirgate._errors import WeirgateError
from weirgate._functions import Function, Functions, awaited
from weirgate._handlers import IN_ASGI_REQUEST
from weirgate._native import Decision, Engine, Hold
from weirgate._outcome import Outcome
from weirgate._process import application, is_test_run
from weirgate._starlette import connection, place, signed_in, title
from weirgate._stopping import close_on_sigterm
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
        self._app, self._options = app, {**options, "limit": limit}
        self._has_started = False

    def metrics(self) -> str:
        """This process's metrics, in Prometheus's text format."""
        return self._engine.metrics() if self._has_started else ""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not self._has_started:
            await self._start(scope, receive, send)
        if scope["type"] not in ("http", "websocket"):
            return await self._app(scope, receive, send)
        token = IN_ASGI_REQUEST.set(True)
        try:
            await self._limit(scope, receive, send)
        finally:
            IN_ASGI_REQUEST.reset(token)

    async def _start(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Not in `__init__`, which Starlette calls where a server takes an exception to mean only that lifespans are
        not supported, and starts all the same."""
        close_on_sigterm()
        try:
            # Opening a store may wait for Redis.
            self._functions, self._engine = await asyncio.to_thread(_open, dict(self._options), scope)
        except WeirgateError as mistake:
            if scope["type"] == "lifespan":
                await receive()
                await send({"type": "lifespan.startup.failed", "message": f"Weirgate: {mistake}"})
            raise
        self._needs_user = self._engine.needs_user
        self._has_started = True

    async def _limit(self, scope: Scope, receive: Receive, send: Send) -> None:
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

    async def _decide(self, scope: Scope, earlier: Decision | None) -> Decision | None:
        functions, attributes, user = self._functions, None, None
        if not self._engine.enabled or (functions.skip and await awaited(functions.skip(connection(scope)))):
            return None
        if functions.attributes:
            attributes = attribute_dict(await awaited(functions.attributes(connection(scope))))
        if self._needs_user and "user" in scope and not (attributes and attributes.get("user") is not None):
            user = signed_in(scope["user"])
        decision = None
        if user is not None or attributes:
            decision = await awaiting(self._engine.refuse_guess(scope, attributes, earlier))
        if decision is None:
            decision = await awaiting(self._engine.admit(scope, user, attributes, earlier))
        return decision

    async def _run(self, decision: Decision, scope: Scope, receive: Receive, send: Send) -> None:
        outcome = _AsgiOutcome(decision._take_hold(), self._functions.was_successful, scope, receive, send)
        outcome.listen()
        try:
            if decision._wait_ms:
                await asyncio.sleep(decision._wait_ms / 1000)
            await self._app(scope, outcome.receive, outcome.send)
        except Exception:
            outcome.finish(500)
            raise
        finally:
            outcome.stop_listening()
            outcome.finish(outcome.status)

    async def _refuse(self, decision: Decision, scope: Scope, receive: Receive, send: Send) -> None:
        prefix = "websocket." if scope["type"] == "websocket" else ""
        if prefix and "websocket.http.response" not in scope.get("extensions", ()):
            return await send({"type": "websocket.close"})
        asked = {name: value.decode("latin-1") for name, value in scope["headers"] if name in (b"accept", b"origin")}
        status, named, text = self._engine.refusal(decision, asked.get(b"accept"), asked.get(b"origin"))
        headers, body = [(name.lower().encode(), value.encode()) for name, value in named], text.encode()
        if self._functions.handler:
            response: Application = await awaited(self._functions.handler(connection(scope), decision))
            return await response(scope, receive, lambda message: send(_with_cors(message, headers[1:])))
        headers.append((b"content-length", b"%d" % len(body)))
        await send({"type": f"{prefix}http.response.start", "status": status, "headers": headers})
        await send({"type": f"{prefix}http.response.body", "body": body})


class _AsgiOutcome(Outcome):
    """Watches the messages of a request."""

    def __init__(
        self, hold: Hold | None, was_successful: Function | None, scope: Scope, receive: Receive, send: Send
    ) -> None:
        super().__init__(hold)
        self._was_successful, self._scope, self._receive, self._send = was_successful, scope, receive, send
        self.status: int | None = None

    async def receive(self) -> Message:
        message = await self._receive()
        self.request_bytes = (self.request_bytes or 0) + _size(message)
        return message

    async def send(self, message: Message) -> None:
        kind = message["type"]
        if kind in _RESPONSE_STARTS:
            self.status = message.get("status", 101)
        elif kind == "websocket.close" and self.status is None:
            self.status = 403
        self.response_bytes += _size(message)
        await self._send(message)
        # Background tasks may keep the application running after its response has ended.
        if kind == "http.response.body" and not message.get("more_body"):
            self.finish(self.status)

    def finish(self, status: int | None) -> None:
        try:
            if status and self._was_successful and self.hold is not None and self.success is None:
                self.success = bool(self._was_successful(connection(self._scope), status))
        except BaseException:
            super().finish(None)
            raise
        super().finish(status)


def _open(options: dict[str, Any], scope: Scope) -> tuple[Functions, Engine]:
    functions = Functions(options)
    if "django.http" in sys.modules:
        # The application may be Django's, whose sign-ins are then heard.
        importlib.import_module("weirgate.django")
    engine = Engine(
        options_json(options),
        application=title(scope) or application(),
        test_run=is_test_run(),
        middleware=True,
        view=place(scope),
        former_name=_former_name(options, functions),
        instance=functions.describe(),
        custom_attributes=functions.attributes is not None,
    )
    engine.start()
    return functions, engine


def _former_name(options: dict[str, Any], functions: Functions) -> str:
    """The name that release 0.1.0 stored this limit's counts under."""
    rule = options_json({name: options[name] for name in sorted(options) if name != "store"})
    described = [getattr(function, "__qualname__", "") for function in (functions.attributes, functions.skip)]
    return f"asgi-{zlib.crc32(repr((rule, described)).encode()):08x}"


def _with_cors(message: Message, headers: list[tuple[bytes, bytes]]) -> Message:
    """Lets a browser read the application's own refusal, unless that says who may."""
    present = list(message.get("headers", ()))
    if message["type"] not in _RESPONSE_STARTS or any(name == b"access-control-allow-origin" for name, _ in present):
        return message
    return {**message, "headers": present + headers}


def _size(message: Message) -> int:
    return len(message.get("body") or message.get("bytes") or (message.get("text") or "").encode())
