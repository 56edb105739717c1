"""Closes the stores when the process ends. SIGTERM ends it without an exit, so it is handled here."""

import atexit
import signal
import threading
from types import FrameType

from weirgate._native import close_all, leave_all

# The native library has an exit handler too, but Python skips that after a KeyboardInterrupt.
atexit.register(close_all)


def close_on_sigterm() -> None:
    """Leaves any other handler alone, since a server that has one exits in the usual way."""
    if threading.current_thread() is not threading.main_thread():
        return
    handler = signal.getsignal(signal.SIGTERM)
    if handler == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _close_and_end)
    elif callable(handler) and getattr(handler, "__module__", "").startswith("uvicorn."):
        # uvicorn is the exception: it finishes its requests, and then ends by raising the signal again.
        def leave_first(number: int, frame: FrameType | None) -> None:
            leave_all()
            handler(number, frame)

        signal.signal(signal.SIGTERM, leave_first)


def _close_and_end(number: int, _: FrameType | None) -> None:
    close_all()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
