"""Throttles for Django REST framework. They run after its authentication, and set `request.rate_limit`."""

import math
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from rest_framework import exceptions
from rest_framework import settings as rest_settings
from rest_framework.throttling import BaseThrottle

from weirgate._native import Decision
from weirgate._values import Rates
from weirgate.django._middleware import PATH
from weirgate.django._request_limiter import RequestLimiter

if TYPE_CHECKING:
    from rest_framework.request import Request

__all__ = ["AnonRateThrottle", "RateLimitThrottle", "ScopedRateThrottle", "UserRateThrottle", "throttle"]

_limiters: dict[object, RequestLimiter] = {}


class RateLimitThrottle(BaseThrottle):
    """Applies the `WEIRGATE` setting. A subclass has a limit of its own instead, which all its views share.

    Set `rate`, or a `scope` that is in `DEFAULT_THROTTLE_RATES`. `options` takes what `rate_limit` does.
    """

    rate: ClassVar[Rates | None] = None
    scope: ClassVar[str | None] = None
    options: ClassVar[Mapping[str, Any]] = {}
    _decision: Decision | None = None

    def __init_subclass__(cls) -> None:
        # A mistake should stop start-up. The scopes of this module's own classes need not have rates.
        if (cls.rate or cls.scope or cls.options) and cls.__module__ != __name__:
            cls._limiter(cls.scope)

    def allow_request(self, request: "Request", view: Any) -> bool:
        # REST framework asks every throttle, but a refused request must use up no more limits.
        if not getattr(request, "rate_limit", True):
            return True
        limiter = self._limiter_for(request, view)
        if limiter is None:
            return True
        self._decision = decision = limiter.decide(request)
        _follow(view, request, limiter, decision)
        if decision.status == 403:
            raise exceptions.PermissionDenied
        if decision.status == 503:
            raise _Unavailable
        if decision._wait_ms:
            time.sleep(decision._wait_ms / 1000)
        return decision.allowed

    def wait(self) -> float | None:
        wait = None if self._decision is None else self._decision.retry_after_ms
        return None if wait is None else math.ceil(wait / 1000)

    def _limiter_for(self, request: "Request", view: Any) -> RequestLimiter | None:
        return self._limiter(self.scope)

    @classmethod
    def _limiter(cls, scope: str | None) -> RequestLimiter | None:
        rate = cls.rate
        if scope and not rate:
            rates: Mapping[str, Any] = rest_settings.api_settings.DEFAULT_THROTTLE_RATES
            if scope not in rates:
                raise ImproperlyConfigured(f"DEFAULT_THROTTLE_RATES has no rate for the scope {scope!r}")
            if (rate := rates[scope]) is None:
                return None
        key = cls, scope, str(rate)
        if key not in _limiters:
            _limiters[key] = _open(cls, scope, rate)
        return _limiters[key]


class UserRateThrottle(RateLimitThrottle):
    """The `user` scope's rate for each signed-in user, and for each address of the others."""

    scope = "user"


class AnonRateThrottle(RateLimitThrottle):
    """The `anon` scope's rate for each address, for those who are not signed in."""

    scope = "anon"

    def _limiter_for(self, request: "Request", view: Any) -> RequestLimiter | None:
        return None if request.user and request.user.is_authenticated else self._limiter(self.scope)


class ScopedRateThrottle(RateLimitThrottle):
    """The rate of the view's `throttle_scope`, if it has one."""

    def _limiter_for(self, request: "Request", view: Any) -> RequestLimiter | None:
        scope = getattr(view, "throttle_scope", None)
        return self._limiter(scope) if scope else None


def throttle(limit: Rates | None = None, *, name: str, **options: Any) -> type[RateLimitThrottle]:
    """Makes a throttle class, as in `throttle_classes = [throttle("5/minute", name="uploads")]`."""
    members = {"rate": limit, "options": {"name": name, **options}, "__module__": "weirgate.throttle"}
    return type(name, (RateLimitThrottle,), members)


class _Unavailable(exceptions.APIException):
    status_code = 503
    default_detail = "The rate limit cannot be checked at present."
    default_code = "unavailable"


def _open(kind: type[RateLimitThrottle], scope: str | None, rate: Rates | None) -> RequestLimiter:
    if rate or kind.options:
        return RequestLimiter({"limit": rate, **kind.options}, scope or f"{kind.__module__}.{kind.__qualname__}")
    if PATH in settings.MIDDLEWARE:
        raise ImproperlyConfigured(f"{PATH} and {kind.__name__} would both charge the WEIRGATE setting's limits")
    return RequestLimiter()


def _follow(view: Any, request: Any, limiter: RequestLimiter, decision: Decision) -> None:
    """A throttle never sees the response, so this wraps two methods of the view instance, which serves one request."""
    reporter = limiter.reporter(request, decision)
    finalize_response, handle_exception = view.finalize_response, view.handle_exception

    def finalize(*args: Any, **kwargs: Any) -> Any:
        with reporter:
            response = finalize_response(*args, **kwargs)
            reporter.follow(response)
        request.rate_limit._write_django_headers(response)
        return response

    def handle(error: Exception) -> Any:
        if not decision.allowed and limiter.functions.handler:
            return limiter.refusal(request, decision)
        with reporter:
            return handle_exception(error)

    view.finalize_response, view.handle_exception = finalize, handle


def _check_rates() -> None:
    for scope, rate in rest_settings.api_settings.DEFAULT_THROTTLE_RATES.items():
        RequestLimiter({"limit": rate, "enabled": False}, f"DEFAULT_THROTTLE_RATES[{scope!r}]")


_check_rates()
