"""Waits for the store. Memory and files answer at once; Redis gives a `Pending`."""

import asyncio
import contextlib
from typing import Any, TypeVar

from weirgate._native import Pending

T = TypeVar("T")


def blocking(result: "T | Pending[T]") -> T:
    return result.wait() if isinstance(result, Pending) else result


async def awaiting(result: "T | Pending[T]") -> T:
    if not isinstance(result, Pending):
        return result
    loop = asyncio.get_running_loop()
    future: asyncio.Future[T] = loop.create_future()

    # If no one is waiting any more, the result is dropped, which frees any slot that it holds.
    def resolve(result: Any, error: Exception | None) -> None:
        if future.cancelled():
            return
        if error is None:
            future.set_result(result)
        else:
            future.set_exception(error)

    def hand_over(result: Any, error: Exception | None) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(resolve, result, error)

    result.then(hand_over)
    return await future
