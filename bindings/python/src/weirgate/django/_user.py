"""Finds the signed-in user."""

from typing import Any

from asgiref.sync import sync_to_async
from django.utils.functional import LazyObject, SimpleLazyObject

from weirgate._values import Attribute


def user_key(request: Any) -> Attribute:
    """Django sends `Vary: Cookie` if the session was read. The limiter's read does not change the page, so the
    session is marked as read only when the application itself uses `request.user`."""
    user = getattr(request, "user", None)
    if user is None:
        return None
    session: Any = getattr(request, "session", None)
    was_read = getattr(session, "accessed", True)
    key = user.pk if user.is_authenticated else None
    if not was_read and session.accessed and not session.modified:
        session.accessed = False
        # Django has cached the user, and would not read the session again for the view.
        request.user = SimpleLazyObject(lambda: _read_from(session, user))
    return key if key is None or type(key) is int else str(key)


async def auser_key(request: Any) -> Attribute:
    # Not `request.auser()`, which would miss a user that the application's own middleware has set.
    may_query = isinstance(getattr(request, "user", None), LazyObject)
    return await sync_to_async(user_key)(request) if may_query else user_key(request)


def _read_from(session: Any, user: Any) -> Any:
    session.accessed = True
    return user
