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
from weirgate.django._guard import Guard
from weirgate.django._middleware import PATH

if TYPE_CHECKING:
    from rest_framework.request import Request

__all__ = ["AnonRateThrottle", "RateLimitThrottle", "ScopedRateThrottle", "UserRateThrottle", "throttle"]

_guards: dict[object, Guard] = {}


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
            cls._guard(cls.scope)

    def allow_request(self, request: "Request", view: Any) -> bool:
        # REST framework asks every throttle, but a refused request must use up no more limits.
        if not getattr(request, "rate_limit", True):
            return True
        guard = self._guard_for(request, view)
        if guard is None:
            return True
        self._decision = decision = guard.decide(request)
        _follow(view, request, guard, decision)
        if decision.status == 403:
            raise exceptions.PermissionDenied
        if decision.status == 503:
            raise _Unavailable
        if decision.delay_ms:
            time.sleep(decision.delay_ms / 1000)
        return decision.allowed

    def wait(self) -> float | None:
        wait = None if self._decision is None else self._decision.retry_after_ms
        return None if wait is None else math.ceil(wait / 1000)

    def _guard_for(self, request: "Request", view: Any) -> Guard | None:
        return self._guard(self.scope)

    @classmethod
    def _guard(cls, scope: str | None) -> Guard | None:
        rate = cls.rate
        if scope and not rate:
            rates: Mapping[str, Any] = rest_settings.api_settings.DEFAULT_THROTTLE_RATES
            if scope not in rates:
                raise ImproperlyConfigured(f"DEFAULT_THROTTLE_RATES has no rate for the scope {scope!r}")
            if (rate := rates[scope]) is None:
                return None
        key = cls, scope, str(rate)
        if key not in _guards:
            _guards[key] = _open(cls, scope, rate)
        return _guards[key]


class UserRateThrottle(RateLimitThrottle):
    """The `user` scope's rate for each signed-in user, and for each address of the others."""

    scope = "user"


class AnonRateThrottle(RateLimitThrottle):
    """The `anon` scope's rate for each address, for those who are not signed in."""

    scope = "anon"

    def _guard_for(self, request: "Request", view: Any) -> Guard | None:
        return None if request.user and request.user.is_authenticated else self._guard(self.scope)


class ScopedRateThrottle(RateLimitThrottle):
    """The rate of the view's `throttle_scope`, if it has one."""

    def _guard_for(self, request: "Request", view: Any) -> Guard | None:
        scope = getattr(view, "throttle_scope", None)
        return self._guard(scope) if scope else None


def throttle(limit: Rates | None = None, *, name: str, **options: Any) -> type[RateLimitThrottle]:
    """Makes a throttle class, as in `throttle_classes = [throttle("5/minute", name="uploads")]`."""
    members = {"rate": limit, "options": {"name": name, **options}, "__module__": "weirgate.throttle"}
    return type(name, (RateLimitThrottle,), members)


class _Unavailable(exceptions.APIException):
    status_code = 503
    default_detail = "The rate limit cannot be checked at present."
    default_code = "unavailable"


def _open(kind: type[RateLimitThrottle], scope: str | None, rate: Rates | None) -> Guard:
    if rate or kind.options:
        return Guard({"limit": rate, **kind.options}, scope or f"{kind.__module__}.{kind.__qualname__}")
    if PATH in settings.MIDDLEWARE:
        raise ImproperlyConfigured(f"{PATH} and {kind.__name__} would both charge the WEIRGATE setting's limits")
    return Guard()


def _follow(view: Any, request: Any, guard: Guard, decision: Decision) -> None:
    """A throttle never sees the response, so this steps into the view's last methods. A view serves one request."""
    ending = guard.ending(request, decision)
    finalize_response, handle_exception = view.finalize_response, view.handle_exception

    def finalize(*args: Any, **kwargs: Any) -> Any:
        with ending:
            response = finalize_response(*args, **kwargs)
            ending.follow(response)
        request.rate_limit._write_django_headers(response)
        return response

    def handle(error: Exception) -> Any:
        if not decision.allowed and guard.functions.handler:
            return guard.refusal(request, decision)
        with ending:
            return handle_exception(error)

    view.finalize_response, view.handle_exception = finalize, handle


def _check_rates() -> None:
    for scope, rate in rest_settings.api_settings.DEFAULT_THROTTLE_RATES.items():
        Guard({"limit": rate, "enabled": False}, f"DEFAULT_THROTTLE_RATES[{scope!r}]")


_check_rates()
