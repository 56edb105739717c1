"""Collects how a request ended, if it holds a slot or its outcome or size counts."""

from contextvars import ContextVar

from weirgate._native import Hold


class Outcome:
    """What is known of one request, for one limiter. An adapter fills it in and calls `finish`."""

    def __init__(self, hold: Hold | None) -> None:
        self.hold = hold
        self.success: bool | None = None
        self.signed_in: bool | None = None
        # Whether the response is one that a sign-in form gives, whatever became of the password.
        self.is_page = False
        self.request_bytes: int | None = 0
        self.response_bytes = 0

    def listen(self) -> None:
        """From now on, what the running code reports of its request comes here."""
        _listening.set((*_listening.get(), self))

    def stop_listening(self) -> None:
        _listening.set(tuple(outcome for outcome in _listening.get() if outcome is not self))

    def finish(self, status: int | None) -> None:
        """Only the first call counts. With no status and no report, the request stays counted."""
        hold, self.hold = self.hold, None
        if hold is not None:
            success = self.signed_in if self.success is None else self.success
            hold.finish(status, success, bool(success) or not self.is_page, self.request_bytes, self.response_bytes)


# Not an attribute of the request, because Django's `authenticate` is often called without one.
_listening: ContextVar[tuple[Outcome, ...]] = ContextVar("weirgate_outcomes", default=())


def report_sign_in(succeeded: bool) -> None:
    for outcome in _listening.get():
        outcome.signed_in = succeeded


def report_success(success: bool) -> bool:
    """Records the application's own verdict, and says whether any limiter was waiting for it."""
    waiting = [outcome for outcome in _listening.get() if outcome.hold is not None and outcome.success is None]
    for outcome in waiting:
        outcome.success = success
    return bool(waiting)
