"""Finds a limiter that a request handler makes each time that it runs."""

import sys
import weakref
from collections.abc import Hashable
from contextvars import ContextVar

from weirgate._errors import OptionError

# The `Exchange` of the running ASGI or WSGI request, if it has passed through Weirgate's middleware.
CURRENT_EXCHANGE: ContextVar[object] = ContextVar("weirgate_exchange", default=None)

_made_in_requests: dict[Hashable, weakref.ref[object]] = {}


def is_in_request() -> bool:
    get_urlconf = getattr(sys.modules.get("django.urls"), "get_urlconf", None)
    return CURRENT_EXCHANGE.get() is not None or (get_urlconf is not None and get_urlconf() is not None)


def refuse_remaking(limiter: object, identity: Hashable, call: str) -> None:
    """Raises if this limiter was already made during a request, and then thrown away. The first time is allowed,
    because Django imports its views during the first request."""
    if not is_in_request():
        return
    earlier = _made_in_requests.get(identity)
    if earlier is not None and earlier() is None:
        raise OptionError(
            f"{call} is called inside a request handler, so each request makes a new limiter: "
            "call it once, at the top of a module"
        )
    _made_in_requests[identity] = weakref.ref(limiter)


def forget_made() -> None:
    """Each of an application's tests may make its limiters again, on first use."""
    _made_in_requests.clear()
