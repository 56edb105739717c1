"""One limiter, as the middleware, the decorator and the throttle use it."""

import contextlib
import os
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

from asgiref.sync import async_to_sync, iscoroutinefunction, sync_to_async
from django.conf import settings
from django.core.exceptions import BadRequest, ImproperlyConfigured
from django.core.signals import setting_changed
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponseBase

from weirgate._errors import OptionError
from weirgate._functions import Function, awaited
from weirgate._handlers import is_in_request
from weirgate._process import is_server, is_test_run
from weirgate._request_limiter import RequestLimiter
from weirgate._setup import Setup
from weirgate.django._completion import Completion
from weirgate.django._refusal import refusal_response
from weirgate.django._user import auser_key, user_key

# In order of creation, which tells apart limits that are otherwise alike.
_limiters: "weakref.WeakKeyDictionary[DjangoLimiter, None]" = weakref.WeakKeyDictionary()
_SITE = Setup(former_name="django")


class DjangoLimiter(RequestLimiter):
    """With no `options` it is the `WEIRGATE` setting's limiter. Otherwise that setting supplies only defaults."""

    user = staticmethod(user_key)
    auser = staticmethod(auser_key)
    _bad_request = BadRequest

    def __init__(self, options: Mapping[str, Any] | None = None, setup: Setup = _SITE) -> None:
        self._options, self._setup = options, setup
        self.read_settings()
        _limiters[self] = None

    def read_settings(self) -> None:
        site = getattr(settings, "WEIRGATE", {})
        if not isinstance(site, Mapping):
            raise ImproperlyConfigured('WEIRGATE must be a dict, such as {"limit": "100/minute"}')
        # Settings are often written in capitals.
        site = {name.lower(): value for name, value in site.items()}
        options, defaults = (site, None) if self._options is None else (self._options, site)
        setup = self._setup._replace(defaults=defaults, passes_attributes=False)
        with self._as_django_error():
            self.configure(options, setup._replace(application=_application(), proxies=_rest_framework_proxies()))
        # A command such as `migrate` imports the views too, and needs no store.
        if is_server() or is_in_request() or is_test_run():
            self.start()

    def start(self) -> None:
        with self._as_django_error():
            super().start()

    def call(self, function: Function, *arguments: object) -> Any:
        result = function(*arguments)
        return async_to_sync(awaited)(result) if hasattr(result, "__await__") else result

    async def acall(self, function: Function, *arguments: object) -> Any:
        """A plain function runs in a thread, where it may use the database."""
        if iscoroutinefunction(function):
            return await awaited(function(*arguments))
        return await awaited(await sync_to_async(function)(*arguments))

    def run(self, request: Any, view: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Calls the view if the request is allowed."""
        admission = self.admit(request, None, getattr(request, "rate_limit", None))
        own_request(request).rate_limit = admission.decision
        if admission.refusal is not None:
            response = refusal_response(admission.refusal)
        elif admission.needs_finish:
            completion = Completion(admission, request)
            with completion.until_error():
                completion.begin()
                response = view(*args, **kwargs)
                completion.follow(response)
        else:
            response = view(*args, **kwargs)
        # Django has a clearer error for a view that returns anything else.
        if isinstance(response, HttpResponseBase):
            request.rate_limit.write_headers(response.headers)
        return response

    async def arun(self, request: Any, view: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        admission = await self.aadmit(request, None, getattr(request, "rate_limit", None))
        own_request(request).rate_limit = admission.decision
        if admission.refusal is not None:
            response = refusal_response(admission.refusal)
        elif admission.needs_finish:
            completion = Completion(admission, request)
            with completion.until_error():
                completion.begin()
                response = await view(*args, **kwargs)
                await completion.afollow(response)
        else:
            response = await view(*args, **kwargs)
        if isinstance(response, HttpResponseBase):
            request.rate_limit.write_headers(response.headers)
        return response

    @contextlib.contextmanager
    def _as_django_error(self) -> Iterator[None]:
        try:
            yield
        except OptionError as error:
            place = self._setup.view or "the WEIRGATE setting"
            raise ImproperlyConfigured(f"Weirgate, for {place}: {error}") from error


def all_limiters() -> list[DjangoLimiter]:
    return list(_limiters)


def own_request(request: Any) -> Any:
    """Django's request, because an attribute set on REST framework's wrapper would not reach it. The wrapper lends out
    the methods of the request inside."""
    return request if isinstance(request, HttpRequest) else request.get_host.__self__


@receiver(setting_changed)
def _follow_overridden_settings(setting: str, **_: object) -> None:
    if setting in ("WEIRGATE", "REST_FRAMEWORK"):
        for limiter in all_limiters():
            limiter.read_settings()


def _rest_framework_proxies() -> tuple[str, str] | None:
    """Django itself has no setting for the client's address."""
    count = getattr(settings, "REST_FRAMEWORK", {}).get("NUM_PROXIES")
    return ("NUM_PROXIES", str(count)) if count else None


def _application() -> str | None:
    """A project in one file has no settings module."""
    urls = getattr(settings, "ROOT_URLCONF", None)
    is_named_by_urls = "DJANGO_SETTINGS_MODULE" not in os.environ and isinstance(urls, str) and urls != "__main__"
    return str(urls) if is_named_by_urls else None
