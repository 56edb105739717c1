"""One limiter, as the middleware, the decorator and the throttle use it."""

import asyncio
import time
import weakref
from collections.abc import Mapping
from typing import Any

from asgiref.sync import async_to_sync, iscoroutinefunction, sync_to_async
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.signals import setting_changed
from django.dispatch import receiver
from django.http import HttpResponse, HttpResponseBase
from django.utils.functional import LazyObject
from django.utils.module_loading import import_string

from weirgate._errors import OptionError
from weirgate._functions import NAMES, Function, Functions, awaited
from weirgate._native import PROBLEM_JSON, Decision, Engine, Pending
from weirgate._uvicorn import refuse_open_proxy
from weirgate._values import Attribute, attribute_dict, options_json
from weirgate._waiting import awaiting
from weirgate.django._completion import CompletionReporter

_UNLIMITED = Decision._unlimited()
_limiters: "weakref.WeakSet[RequestLimiter]" = weakref.WeakSet()


class RequestLimiter:
    """With no `options` it is the `WEIRGATE` setting's limiter. Otherwise that setting supplies only defaults."""

    def __init__(self, options: Mapping[str, Any] | None = None, name: str | None = None) -> None:
        self._options, self._name = options, name
        self.configure()
        _limiters.add(self)

    def configure(self) -> None:
        site = getattr(settings, "WEIRGATE", {})
        if not isinstance(site, Mapping):
            raise ImproperlyConfigured('WEIRGATE must be a dict, such as {"limit": "100/minute"}')
        # Settings are often written in capitals.
        site = {name.lower(): value for name, value in site.items()}
        inherited = {name: site.pop(name) for name in NAMES if name in site}
        options = {**inherited, **(site if self._options is None else self._options)}
        try:
            self.functions = functions = Functions(options, import_string)
            self.engine = Engine(
                options_json(options),
                name=self._name or "django",
                custom_attributes=functions.attributes is not None,
                defaults=None if self._options is None else options_json(site),
                proxies=_rest_framework_proxies(),
            )
        except OptionError as error:
            raise ImproperlyConfigured(f"Weirgate, for {self._name or 'the WEIRGATE setting'}: {error}") from error
        self._needs_user = self.engine.needs_user
        self._skip = functions.skip if self.engine.enabled else _always
        self._attributes = functions.attributes
        self._has_started = not self.engine.enabled

    def relies_on_sign_in(self) -> bool:
        return self._needs_user and self._attributes is None

    def decide(self, request: Any) -> Decision:
        """Sets and returns `request.rate_limit`, or returns an unlimited decision if the request is skipped."""
        if not self._has_started:
            self._start()
        if self._skip is not None and _call(self._skip, request):
            return _skipped(request)
        attributes = user = None
        if self._attributes is not None:
            attributes = attribute_dict(_call(self._attributes, request))
        if self._needs_user and (attributes is None or attributes.get("user") is None):
            user = _signed_in(request)
        # Django's own request, because an attribute set on REST framework's wrapper would not reach it.
        request = getattr(request, "_request", request)
        result = self.engine.admit_django(request, user, attributes, getattr(request, "rate_limit", None))
        request.rate_limit = decision = result.wait() if isinstance(result, Pending) else result
        return decision

    async def adecide(self, request: Any) -> Decision:
        if not self._has_started:
            self._start()
        if self._skip is not None and await _acall(self._skip, request):
            return _skipped(request)
        attributes = user = None
        if self._attributes is not None:
            attributes = attribute_dict(await _acall(self._attributes, request))
        if self._needs_user and (attributes is None or attributes.get("user") is None):
            # Not `request.auser()`, which would miss a user that the application's own middleware has set.
            may_query = isinstance(getattr(request, "user", None), LazyObject)
            user = await sync_to_async(_signed_in)(request) if may_query else _signed_in(request)
        request = getattr(request, "_request", request)
        result = self.engine.admit_django(request, user, attributes, getattr(request, "rate_limit", None))
        request.rate_limit = decision = await awaiting(result)
        return decision

    def run(self, request: Any, view: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Calls the view if the request is allowed."""
        decision = self.decide(request)
        if decision._needs_only_headers:
            response = view(*args, **kwargs)
        elif decision.allowed:
            with self.reporter(request, decision) as reporter:
                if decision._wait_ms:
                    time.sleep(decision._wait_ms / 1000)
                response = view(*args, **kwargs)
                reporter.follow(response)
        else:
            response = self.refusal(request, decision)
        # Django has a clearer error for a view that returns anything else.
        if isinstance(response, HttpResponseBase):
            request.rate_limit._write_django_headers(response)
        return response

    async def arun(self, request: Any, view: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        decision = await self.adecide(request)
        if decision._needs_only_headers:
            response = await view(*args, **kwargs)
        elif decision.allowed:
            with self.reporter(request, decision) as reporter:
                if decision._wait_ms:
                    await asyncio.sleep(decision._wait_ms / 1000)
                response = await view(*args, **kwargs)
                reporter.follow(response)
        elif self.functions.handler:
            response = await _acall(self.functions.handler, request, decision)
        else:
            response = self.refusal(request, decision)
        if isinstance(response, HttpResponseBase):
            request.rate_limit._write_django_headers(response)
        return response

    def reporter(self, request: Any, decision: Decision) -> CompletionReporter:
        return CompletionReporter(decision._take_hold(), request, self.functions.was_successful)

    def refusal(self, request: Any, decision: Decision) -> Any:
        if self.functions.handler:
            return _call(self.functions.handler, request, decision)
        return HttpResponse(decision._body, status=decision.status, content_type=PROBLEM_JSON)

    def _start(self) -> None:
        refuse_open_proxy()
        self._has_started = True


@receiver(setting_changed)
def _follow_overridden_settings(setting: str, **_: object) -> None:
    if setting in ("WEIRGATE", "REST_FRAMEWORK"):
        for limiter in list(_limiters):
            limiter.configure()


def _rest_framework_proxies() -> tuple[str, str] | None:
    """Django itself has no setting for the client's address."""
    count = getattr(settings, "REST_FRAMEWORK", {}).get("NUM_PROXIES")
    return ("NUM_PROXIES", str(count)) if count else None


def _signed_in(request: Any) -> Attribute:
    user = getattr(request, "user", None)
    if user is None or not user.is_authenticated:
        return None
    key = user.pk
    return key if key is None or type(key) is int else str(key)


def _skipped(request: Any) -> Decision:
    vars(getattr(request, "_request", request)).setdefault("rate_limit", _UNLIMITED)
    return _UNLIMITED


def _always(_: object) -> bool:
    return True


def _call(function: Function, *arguments: object) -> Any:
    result = function(*arguments)
    return async_to_sync(awaited)(result) if hasattr(result, "__await__") else result


async def _acall(function: Function, *arguments: object) -> Any:
    """A plain function runs in a thread, where it may use the database."""
    if function is _always or iscoroutinefunction(function):
        return await awaited(function(*arguments))
    return await awaited(await sync_to_async(function)(*arguments))
