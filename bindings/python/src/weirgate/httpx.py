"""httpx transports that slow down before a quota runs out, and retry when that is safe."""

import contextlib
import random
import threading
import time
from collections.abc import Callable, Iterator
from typing import Generic, TypedDict, TypeVar

import anyio
import httpx
from typing_extensions import Unpack

from weirgate._native import Call, Retrier

__all__ = ["AsyncRetryTransport", "RetryOptions", "RetryTransport"]

_NETWORK_ERRORS = (httpx.TimeoutException, httpx.NetworkError, httpx.RemoteProtocolError, httpx.ProxyError)

Event = TypeVar("Event", threading.Event, anyio.Event)


class RetryOptions(TypedDict, total=False):
    """Times are in seconds."""

    retries: int
    base_delay: float
    max_delay: float
    deadline: float
    pace: bool


class _Policy(Generic[Event]):
    """What the two transports share: the engine's policy, and a queue for each origin."""

    def __init__(self, options: RetryOptions, new_event: Callable[[], Event]) -> None:
        self._retrier = Retrier(**options)
        self._new_event: Callable[[], Event] = new_event
        self._last_in_line: dict[str, Event] = {}
        self._lock = threading.Lock()

    def begin(self, request: httpx.Request) -> Call:
        has_key, replayable = "idempotency-key" in request.headers, isinstance(request.stream, httpx.ByteStream)
        return self._retrier.begin(_origin(request), request.method, has_key, replayable, time.monotonic())

    @contextlib.contextmanager
    def line_up(self, request: httpx.Request) -> Iterator[Event | None]:
        """Yields an event that the request ahead sets when it leaves, so that paused requests leave in order."""
        origin, left = _origin(request), self._new_event()
        with self._lock:
            ahead = self._last_in_line.get(origin)
            self._last_in_line[origin] = left
        try:
            yield ahead
        finally:
            left.set()
            with self._lock:
                if self._last_in_line.get(origin) is left:
                    del self._last_in_line[origin]


def _origin(request: httpx.Request) -> str:
    return f"{request.url.scheme}://{request.url.host}:{request.url.port}"


def _retry_wait(call: Call, response: httpx.Response | None) -> float | None:
    if response is None:
        return call.failed(time.monotonic(), random.random())
    return call.answered(response.status_code, response.headers.raw, time.time(), time.monotonic(), random.random())


class RetryTransport(httpx.BaseTransport):
    """For `httpx.Client(transport=RetryTransport())`. `transport` sends each attempt."""

    def __init__(self, transport: httpx.BaseTransport | None = None, **options: Unpack[RetryOptions]) -> None:
        self._policy = _Policy(options, threading.Event)
        self._transport = transport or httpx.HTTPTransport()

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        call = self._policy.begin(request)
        while True:
            self._wait_for_turn(request, call)
            try:
                response = self._transport.handle_request(request)
            except _NETWORK_ERRORS:
                if (wait := _retry_wait(call, None)) is None:
                    raise
            else:
                if (wait := _retry_wait(call, response)) is None:
                    return response
                response.close()
            time.sleep(wait)

    def _wait_for_turn(self, request: httpx.Request, call: Call) -> None:
        with self._policy.line_up(request) as ahead:
            if ahead:
                ahead.wait(call.time_left(time.monotonic()))
            while (pause := call.pause(time.monotonic())) is not None:
                time.sleep(pause)

    def close(self) -> None:
        self._transport.close()


class AsyncRetryTransport(httpx.AsyncBaseTransport):
    """For `httpx.AsyncClient(transport=AsyncRetryTransport())`. `transport` sends each attempt."""

    def __init__(self, transport: httpx.AsyncBaseTransport | None = None, **options: Unpack[RetryOptions]) -> None:
        self._policy = _Policy(options, anyio.Event)
        self._transport = transport or httpx.AsyncHTTPTransport()

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        call = self._policy.begin(request)
        while True:
            await self._wait_for_turn(request, call)
            try:
                response = await self._transport.handle_async_request(request)
            except _NETWORK_ERRORS:
                if (wait := _retry_wait(call, None)) is None:
                    raise
            else:
                if (wait := _retry_wait(call, response)) is None:
                    return response
                await response.aclose()
            await anyio.sleep(wait)

    async def _wait_for_turn(self, request: httpx.Request, call: Call) -> None:
        with self._policy.line_up(request) as ahead:
            if ahead:
                with anyio.move_on_after(call.time_left(time.monotonic())):
                    await ahead.wait()
            while (pause := call.pause(time.monotonic())) is not None:
                await anyio.sleep(pause)

    async def aclose(self) -> None:
        await self._transport.aclose()
