"""Reads what Starlette and FastAPI add to an ASGI scope."""

from collections.abc import Iterator, MutableMapping
from typing import Any

from weirgate._errors import InputError


def connection(scope: MutableMapping[str, Any]) -> Any:
    # Only an application that gives functions needs Starlette.
    from starlette.requests import HTTPConnection

    return HTTPConnection(scope)


def signed_in(user: Any) -> str | None:
    if not getattr(user, "is_authenticated", False):
        return None
    for name in ("identity", "pk", "id", "username"):
        try:
            return str(getattr(user, name))
        except (AttributeError, NotImplementedError):
            continue
    raise InputError(f"{type(user).__name__} has no `identity`: give it one, or return `user` from `attributes`")


def title(scope: MutableMapping[str, Any]) -> str | None:
    """The title of a FastAPI application, if it was given one."""
    given = getattr(scope.get("app"), "title", None)
    return given if isinstance(given, str) and given != "FastAPI" else None


def place(scope: MutableMapping[str, Any]) -> str | None:
    """The mount or route that the request has been routed to so far, as it was declared."""
    endpoint = scope.get("endpoint")
    return None if endpoint is None else next(_paths_to(endpoint, scope.get("router")), None)


def _paths_to(endpoint: object, router: object) -> Iterator[str]:
    for route in getattr(router, "routes", ()):
        path = getattr(route, "path", None) or getattr(route, "host", "")
        if any(getattr(route, name, None) is endpoint for name in ("app", "endpoint")):
            yield path or "/"
        yield from (path + rest for rest in _paths_to(endpoint, route))
