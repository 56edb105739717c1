"""One limiter, as the middleware, the decorator and the throttle use it."""

import asyncio
import contextlib
import os
import time
import weakref
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from asgiref.sync import async_to_sync, iscoroutinefunction, sync_to_async
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.signals import setting_changed
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponseBase
from django.utils.module_loading import import_string

from weirgate._errors import OptionError
from weirgate._functions import NAMES, Function, Functions, awaited
from weirgate._handlers import is_in_request
from weirgate._native import Decision, Engine
from weirgate._process import application, is_server, is_test_run
from weirgate._stopping import close_on_sigterm
from weirgate._values import attribute_dict, options_json
from weirgate._waiting import awaiting, blocking
from weirgate.django._completion import DjangoOutcome
from weirgate.django._refusal import finish_refusal
from weirgate.django._user import auser_key, user_key

_UNLIMITED = Decision._unlimited()
# In order of creation, which tells apart limits that are otherwise alike.
_limiters: "weakref.WeakKeyDictionary[RequestLimiter, None]" = weakref.WeakKeyDictionary()


class Place(NamedTuple):
    """Where a limit is, which is how it is known if it has no name."""

    view: str | None = None
    # Tells apart limits that have equal options and views of one name.
    instance: str = ""
    # The name that release 0.1.0 stored its counts under.
    former_name: str = "django"
    # A plain function serves OPTIONS as it does GET, so a request that poses as a preflight must count in full.
    is_function: bool = False


_SITE = Place()


class RequestLimiter:
    """With no `options` it is the `WEIRGATE` setting's limiter. Otherwise that setting supplies only defaults."""

    def __init__(self, options: Mapping[str, Any] | None = None, place: Place = _SITE) -> None:
        self._options, self._place = options, place
        self.configure()
        _limiters[self] = None

    def configure(self) -> None:
        site = getattr(settings, "WEIRGATE", {})
        if not isinstance(site, Mapping):
            raise ImproperlyConfigured('WEIRGATE must be a dict, such as {"limit": "100/minute"}')
        # Settings are often written in capitals.
        site = {name.lower(): value for name, value in site.items()}
        inherited = {name: site.pop(name) for name in NAMES if name in site}
        options = {**inherited, **(site if self._options is None else self._options)}
        if is_server():
            close_on_sigterm()
        with self._as_django_error():
            self.functions = functions = Functions(options, import_string)
            self.engine = Engine(
                options_json(options),
                application=_application(),
                test_run=is_test_run(),
                middleware=True,
                view=self._place.view,
                former_name=self._place.former_name,
                instance=f"{self._place.instance} {functions.describe()}",
                lazy=True,
                knows_preflights=not self._place.is_function,
                custom_attributes=functions.attributes is not None,
                defaults=None if self._options is None else options_json(site),
                proxies=_rest_framework_proxies(),
            )
        self._needs_user = self.engine.needs_user
        self._skip = functions.skip if self.engine.enabled else _always
        self._attributes = functions.attributes
        # A command such as `migrate` imports the views too, and needs no store.
        if is_server() or is_in_request() or is_test_run():
            self.start()

    def start(self) -> None:
        with self._as_django_error():
            self.engine.start()

    def relies_on_sign_in(self) -> bool:
        return self._needs_user and self._attributes is None

    def decide(self, request: Any) -> Decision:
        """Sets and returns `request.rate_limit`, or returns an unlimited decision if the request is skipped."""
        if self._skip is not None and _call(self._skip, request):
            return _skipped(request)
        attributes = user = None
        if self._attributes is not None:
            attributes = attribute_dict(_call(self._attributes, request))
        if self._needs_user and (attributes is None or attributes.get("user") is None):
            user = user_key(request)
        request = _own_request(request)
        earlier, decision = getattr(request, "rate_limit", None), None
        if user is not None or attributes:
            decision = blocking(self.engine.refuse_guess(request, attributes, earlier))
        if decision is None:
            decision = blocking(self.engine.admit(request, user, attributes, earlier))
        request.rate_limit = decision
        return decision

    def refuse_guess(self, request: Any) -> Decision | None:
        """For a limit that does not count signed-in users. Returns a refusal, and sets `request.rate_limit` to it."""
        if self._skip is not None and _call(self._skip, request):
            return None
        request = _own_request(request)
        refusal = blocking(self.engine.refuse_guess(request, None, getattr(request, "rate_limit", None)))
        if refusal is not None:
            request.rate_limit = refusal
        return refusal

    async def adecide(self, request: Any) -> Decision:
        if self._skip is not None and await _acall(self._skip, request):
            return _skipped(request)
        attributes = user = None
        if self._attributes is not None:
            attributes = attribute_dict(await _acall(self._attributes, request))
        if self._needs_user and (attributes is None or attributes.get("user") is None):
            user = await auser_key(request)
        request = _own_request(request)
        earlier, decision = getattr(request, "rate_limit", None), None
        if user is not None or attributes:
            decision = await awaiting(self.engine.refuse_guess(request, attributes, earlier))
        if decision is None:
            decision = await awaiting(self.engine.admit(request, user, attributes, earlier))
        request.rate_limit = decision
        return decision

    def run(self, request: Any, view: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Calls the view if the request is allowed."""
        decision = self.decide(request)
        if decision._needs_only_headers:
            response = view(*args, **kwargs)
        elif decision.allowed:
            outcome = self.outcome(request, decision)
            with outcome.until_error():
                outcome.begin()
                if decision._wait_ms:
                    time.sleep(decision._wait_ms / 1000)
                response = view(*args, **kwargs)
                outcome.follow(response)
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
            outcome = self.outcome(request, decision)
            with outcome.until_error():
                outcome.begin()
                if decision._wait_ms:
                    await asyncio.sleep(decision._wait_ms / 1000)
                response = await view(*args, **kwargs)
                await outcome.afollow(response)
        else:
            handler = self.functions.handler
            own = await _acall(handler, request, decision) if handler else None
            response = finish_refusal(self.engine, request, decision, own)
        if isinstance(response, HttpResponseBase):
            request.rate_limit._write_django_headers(response)
        return response

    def outcome(self, request: Any, decision: Decision) -> DjangoOutcome:
        return DjangoOutcome(decision._take_hold(), request, self.functions.was_successful)

    def refusal(self, request: Any, decision: Decision) -> Any:
        handler = self.functions.handler
        return finish_refusal(self.engine, request, decision, _call(handler, request, decision) if handler else None)

    @contextlib.contextmanager
    def _as_django_error(self) -> Iterator[None]:
        try:
            yield
        except OptionError as error:
            raise ImproperlyConfigured(
                f"Weirgate, for {self._place.view or 'the WEIRGATE setting'}: {error}"
            ) from error


def start_all() -> None:
    for limiter in list(_limiters):
        limiter.start()


@receiver(setting_changed)
def _follow_overridden_settings(setting: str, **_: object) -> None:
    if setting in ("WEIRGATE", "REST_FRAMEWORK"):
        for limiter in list(_limiters):
            limiter.configure()


def _rest_framework_proxies() -> tuple[str, str] | None:
    """Django itself has no setting for the client's address."""
    count = getattr(settings, "REST_FRAMEWORK", {}).get("NUM_PROXIES")
    return ("NUM_PROXIES", str(count)) if count else None


def _application() -> str:
    """A project in one file has no settings module."""
    urls = getattr(settings, "ROOT_URLCONF", None)
    is_named_by_urls = "DJANGO_SETTINGS_MODULE" not in os.environ and isinstance(urls, str) and urls != "__main__"
    return str(urls) if is_named_by_urls else application()


def _own_request(request: Any) -> Any:
    """Django's request, because an attribute set on REST framework's wrapper would not reach it. The wrapper lends out
    the methods of the request inside."""
    return request if isinstance(request, HttpRequest) else request.get_host.__self__


def _skipped(request: Any) -> Decision:
    vars(_own_request(request)).setdefault("rate_limit", _UNLIMITED)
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
