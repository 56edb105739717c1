"""Times a plain check in memory, in Weirgate and in the fastest strategy of `limits`."""

import json
import sys
import time

from limits import parse
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter
from weirgate import Limiter

LIMIT = "1000000/hour"
USERS = [f"user-{number}" for number in range(10_000)] * 5

check = Limiter(LIMIT, store="memory").check
hit, rate = FixedWindowRateLimiter(MemoryStorage()).hit, parse(LIMIT)


def ours() -> None:
    for user in USERS:
        assert check(user)


def peer() -> None:
    for user in USERS:
        assert hit(rate, user)


def main(turns: int) -> None:
    """Prints each one's microseconds for a check, in each turn after the first."""
    times: dict[str, list[float]] = {"ours": [], "peer": []}
    for _ in range(turns + 1):
        for work in (ours, peer):
            # `limits` expires keys on a thread, whose time this leaves out.
            start = time.thread_time()
            work()
            times[work.__name__].append((time.thread_time() - start) / len(USERS) * 1e6)
    print(json.dumps({name: figures[1:] for name, figures in times.items()}))


if __name__ == "__main__":
    main(int(sys.argv[1]))
