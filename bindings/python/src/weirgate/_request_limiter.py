"""The framework-neutral limiter, which every adapter is built on."""

import asyncio
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, NamedTuple

from weirgate._actions import Actions
from weirgate._admission import Admission, Refusal, holding
from weirgate._errors import InputError, OptionError
from weirgate._functions import NAMES, Function, Functions, awaited
from weirgate._native import PROBLEM_JSON, Decision, Engine
from weirgate._process import application, is_server, is_test_run
from weirgate._setup import Setup
from weirgate._stopping import close_on_sigterm
from weirgate._values import Attribute, Attributes, Rates, attribute_dict, options_json
from weirgate._waiting import awaiting, blocking, sleep

UNLIMITED = Decision._unlimited()


class RequestHead(NamedTuple):
    """A request, for a framework that has neither a WSGI environ nor an ASGI scope."""

    method: str = "GET"
    # The path and query, still percent-encoded.
    target: str = "/"
    # The address at the other end of the connection. It is empty for a Unix socket, and None if it is unknown.
    peer: str | None = None
    headers: Mapping[str, str] | Iterable[tuple[str, str]] = ()
    # The client's address according to the framework's own proxy setting, if that is on.
    client: str | None = None


class RequestLimiter(Actions):
    """Limits HTTP requests in any framework. It takes the options of middleware.

        admission = limiter.admit(RequestHead("GET", "/search", "192.0.2.1"), {"user": "ann"})

    An adapter may override `user`, `auser`, `argument`, `call` and `acall`.
    """

    # The exception for a client's mistake. An adapter names the one that its framework answers with 400.
    _bad_request: ClassVar[type[Exception]] = InputError

    def __init__(self, limit: Rates | None = None, *, setup: Setup | None = None, **options: Any) -> None:
        self.configure({**options, "limit": limit}, setup or Setup())
        if is_server():
            self.start()

    def configure(self, options: Mapping[str, Any], setup: Setup) -> None:
        """Replaces the options. It checks them, and opens no store."""
        defaults = dict(setup.defaults or {})
        options = {**{name: defaults.pop(name) for name in NAMES if name in defaults}, **options}
        self._functions = functions = Functions(options)
        self._engine = Engine(
            options_json(options),
            application=setup.application or application(),
            test_run=is_test_run(),
            middleware=True,
            view=setup.view,
            former_name=setup.former_name,
            instance=f"{setup.instance} {functions.describe()}",
            lazy=True,
            knows_preflights=setup.knows_preflights,
            custom_attributes=setup.passes_attributes or functions.attributes is not None,
            defaults=None if setup.defaults is None else options_json(defaults),
            proxies=setup.proxies,
        )
        self._is_off, self._needs_user = not self._engine.enabled, self._engine.needs_user
        self._skip, self._attributes = functions.skip, functions.attributes

    def start(self) -> None:
        """Opens the store, so that a fault stops a server's start-up. Otherwise the first request opens it."""
        if is_server():
            close_on_sigterm()
        self._engine.start()

    @property
    def relies_on_sign_in(self) -> bool:
        """Whether it counts by a user that only the framework can name."""
        return self._needs_user and self._attributes is None

    def admit(self, request: Any, attributes: Attributes | None = None, earlier: Decision | None = None) -> Admission:
        """Decides a `RequestHead`, a WSGI environ, an ASGI scope or Django's request, and waits out any delay.

        `earlier` is the decision of the last limiter that the request met. The new decision covers that one too.
        """
        if self._is_off or (self._skip is not None and self.call(self._skip, self.argument(request))):
            return Admission(UNLIMITED if earlier is None else earlier)
        given = user = None
        if attributes is not None or self._attributes is not None:
            returned = self._attributes and self.call(self._attributes, self.argument(request))
            given = self._given(attributes, returned)
        if self._needs_user and (given is None or given.get("user") is None):
            user = self.user(request)
        decision: Any = None
        if user is not None or given:
            decision = blocking(self._engine.refuse_guess(request, given, earlier))
        if decision is None:
            decision = self._engine.admit(request, user, given, earlier)
            if type(decision) is not Decision:
                decision = blocking(decision)
        if decision._needs_only_headers:
            return Admission(decision)
        if not decision.allowed:
            return self._refuse(request, decision)
        admission = self._hold(request, decision)
        try:
            if decision._wait_ms:
                sleep(decision._wait_ms / 1000)
        except BaseException:
            admission.finish()
            raise
        return admission

    async def aadmit(
        self, request: Any, attributes: Attributes | None = None, earlier: Decision | None = None
    ) -> Admission:
        """`admit`, without blocking asyncio's loop."""
        if self._is_off or (self._skip is not None and await self.acall(self._skip, self.argument(request))):
            return Admission(UNLIMITED if earlier is None else earlier)
        given = user = None
        if attributes is not None or self._attributes is not None:
            returned = self._attributes and await self.acall(self._attributes, self.argument(request))
            given = self._given(attributes, returned)
        if self._needs_user and (given is None or given.get("user") is None):
            user = await self.auser(request)
        decision: Any = None
        if user is not None or given:
            decision = await awaiting(self._engine.refuse_guess(request, given, earlier))
        if decision is None:
            decision = self._engine.admit(request, user, given, earlier)
            if type(decision) is not Decision:
                decision = await awaiting(decision)
        if decision._needs_only_headers:
            return Admission(decision)
        if not decision.allowed:
            handler = self._functions.handler
            own = handler and await self.acall(handler, self.argument(request), decision)
            return self._refused(request, decision, own)
        admission = self._hold(request, decision)
        try:
            if decision._wait_ms:
                await asyncio.sleep(decision._wait_ms / 1000)
        except BaseException:
            admission.finish()
            raise
        return admission

    def refuse_guess(self, request: Any, earlier: Decision | None = None) -> Admission | None:
        """For a signed-in request that this limit does not count: a refusal, if the request carries a password and a
        wrong one would have been refused. `admit` makes this check itself."""
        if self._skip is not None and self.call(self._skip, self.argument(request)):
            return None
        decision = blocking(self._engine.refuse_guess(request, None, earlier))
        return None if decision is None else self._refuse(request, decision)

    def has_own_refusal(self, decision: Decision) -> bool:
        """Whether a `handler` or the policy's `refusal` replaces the usual response to this refused request."""
        status, [(_, content_type), *_], _ = self._engine.refusal(decision, RequestHead())
        return self._functions.handler is not None or (status, content_type) != (decision.status, PROBLEM_JSON)

    def metrics(self) -> str:
        """This process's metrics, in Prometheus's text format."""
        return self._engine.metrics()

    def user(self, request: Any) -> Attribute:
        """The signed-in user's key. It is asked for only if the limit reads it and no attribute gives it."""
        return None

    async def auser(self, request: Any) -> Attribute:
        return self.user(request)

    def argument(self, request: Any) -> Any:
        """The request as the options' functions get it."""
        return request

    def call(self, function: Function, *arguments: object) -> Any:
        """Calls one of the options' functions for `admit`."""
        result = function(*arguments)
        if asyncio.iscoroutine(result):
            result.close()
            raise OptionError(f"{function!r} is async, but the request is being served without an event loop")
        return result

    async def acall(self, function: Function, *arguments: object) -> Any:
        """The same for `aadmit`."""
        return await awaited(function(*arguments))

    def _own_engine(self) -> Engine:
        return self._engine

    def _given(self, passed: object, returned: object) -> dict[str, Attribute] | None:
        given = _joined(passed, returned)
        # A client can put one of these in a sign-in's JSON body.
        if given and isinstance(given.get("account"), (list, dict)):
            raise self._bad_request("`account` must be one text or number, not a list or an object")
        return given

    def _hold(self, request: Any, decision: Decision) -> Admission:
        judge = self._functions.was_successful
        return holding(decision, None if judge is None else lambda response: judge(self.argument(request), response))

    def _refuse(self, request: Any, decision: Decision) -> Admission:
        handler = self._functions.handler
        return self._refused(request, decision, handler and self.call(handler, self.argument(request), decision))

    def _refused(self, request: Any, decision: Decision, own: object) -> Admission:
        status, [(_, content_type), *others], body = self._engine.refusal(decision, request)
        admission = Admission(decision)
        admission.refusal = Refusal(status, content_type, body.encode(), others, own)
        return admission


def _joined(passed: object, returned: object) -> dict[str, Attribute] | None:
    """What the application's function returned wins over what the adapter passed, where it has a value."""
    first, second = attribute_dict(passed), attribute_dict(returned)
    if not (first and second):
        return first or second
    return {**second, **first, **{name: value for name, value in second.items() if value is not None}}
