"""API rate limiting. The middleware is in `weirgate.django`, `weirgate.rest_framework` and `weirgate.asgi`, and the
retrying client in `weirgate.httpx`."""

from weirgate._errors import InputError, OptionError, PanicError, StoreError, WeirgateError
from weirgate._limiter import Limiter
from weirgate._native import Decision, LimitStatus
from weirgate._testing import advance_clock, forget_memory

__all__ = [
    "Decision",
    "InputError",
    "LimitStatus",
    "Limiter",
    "OptionError",
    "PanicError",
    "StoreError",
    "WeirgateError",
    "advance_clock",
    "forget_memory",
]
