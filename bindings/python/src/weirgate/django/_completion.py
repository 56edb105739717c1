"""Tells the engine how a request ended, if it holds a slot or its outcome or size counts."""

import io
from collections.abc import AsyncIterator, Iterator
from types import TracebackType
from typing import Any

from django.core.exceptions import BadRequest, PermissionDenied, SuspiciousOperation
from django.http import Http404, HttpResponseBase
from django.http.multipartparser import MultiPartParserError

from weirgate._functions import Function
from weirgate._native import Hold

_STATUSES = {Http404: 404, PermissionDenied: 403, BadRequest: 400, SuspiciousOperation: 400, MultiPartParserError: 400}


class CompletionReporter:
    """As a context manager, it ends the request if the block raises."""

    def __init__(self, hold: Hold | None, request: Any, was_successful: Function | None) -> None:
        self._hold, self._request, self._was_successful = hold, request, was_successful
        self._counts_bytes = hold is not None and hold.counts_bytes
        self._read = _body_size(request) if self._counts_bytes else 0
        self._written = 0

    def __enter__(self) -> "CompletionReporter":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        # A cancelled request has no outcome, and so stays counted.
        if error is not None:
            self._finish(_status(error) if isinstance(error, Exception) else None)

    def follow(self, response: Any) -> None:
        """Ends the request when the work on its response is done."""
        if self._hold is None:
            return
        if not isinstance(response, HttpResponseBase):
            self._finish(500)
        elif getattr(response, "is_rendered", True):
            self._follow_body(response)
        else:
            self._follow_rendering(response)

    def _follow_rendering(self, response: Any) -> None:
        # A post-render callback would not hear of a template that raises.
        render = response.render

        def render_and_follow() -> Any:
            # A cache pickles the response as it is rendered.
            vars(response).pop("render", None)
            with self:
                rendered = render()
                self._follow_body(rendered)
            return rendered

        response.render = render_and_follow

    def _follow_body(self, response: Any) -> None:
        status = response.status_code
        success = bool(self._was_successful(self._request, response)) if self._was_successful else None
        if not response.streaming:
            self._written = len(response.content) if self._counts_bytes else 0
            self._finish(status, success)
            return
        if self._counts_bytes:
            count = self._acount if response.is_async else self._count
            response.streaming_content = count(response.streaming_content)
        response._resource_closers.append(lambda: self._finish(status, success))

    def _count(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self._written += len(chunk)
            yield chunk

    async def _acount(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        async for chunk in chunks:
            self._written += len(chunk)
            yield chunk

    def _finish(self, status: int | None, success: bool | None = None) -> None:
        if self._hold is not None:
            self._hold.finish(status, success, self._read, self._written)


def _status(error: Exception) -> int:
    """The status that Django or REST framework will give an exception."""
    if any(kind.__name__ == "APIException" for kind in type(error).__mro__):
        return int(getattr(error, "status_code", 500))
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)


def _body_size(request: Any) -> int:
    request = getattr(request, "_request", request)
    declared = str(request.META.get("CONTENT_LENGTH", ""))
    if declared.isdecimal():
        return min(int(declared), 2**63)
    # Without a length, WSGI gives Django no body, and ASGI has spooled it already.
    stream = getattr(request, "_stream", None)
    if not hasattr(request, "scope") or not hasattr(stream, "seek"):
        return 0
    position, size = request._stream.tell(), request._stream.seek(0, io.SEEK_END)
    request._stream.seek(position)
    return int(size)
