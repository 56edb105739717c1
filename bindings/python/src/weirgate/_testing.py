"""For an application's tests."""

from datetime import timedelta

from weirgate import _native
from weirgate._errors import InputError
from weirgate._handlers import forget_made


def forget_memory() -> None:
    """Empties every memory store and puts its clock back, for use between an application's tests."""
    _native.forget_memory()
    forget_made()


def advance_clock(by: float | timedelta) -> None:
    """Moves the clock of every memory store forward, by a `timedelta` or a number of seconds."""
    span = by if isinstance(by, timedelta) else timedelta(seconds=by)
    if span < timedelta(0):
        raise InputError("the clock can only be moved forward: `forget_memory` puts it back")
    _native.advance_clock(span)
