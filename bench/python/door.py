"""One caller's microseconds for each request. It takes the arguments of bench/src/door.rs."""

import itertools
import sys
import time
from pathlib import Path
from typing import Any

from weirgate import Limiter


def pairs(words: list[str]) -> dict[str, str]:
    return dict(zip(words[::2], words[1::2], strict=True))


call, policy, file, outcome, warm_up, length, *ending = sys.argv[1:]
settlement = {name: int(number) for name, number in pairs(ending).items()}
listed = [pairs(line.split("\t")) for line in Path(file).read_text().splitlines()]
are_users = all(list(request) == ["user"] for request in listed)
requests: Any = itertools.cycle([request["user"] for request in listed] if are_users else listed)
limiter = Limiter(policy=policy)
decide: Any = getattr(limiter, call)
must_admit = outcome == "admitted"


def send(count: int) -> None:
    for request in itertools.islice(requests, count):
        decision = decide(request) if are_users else decide(**request)
        assert decision or not must_admit, "a request was refused"
        if ticket := decision.ticket:
            assert limiter.settle(ticket, **settlement), "a ticket was not open"


def one_round(milliseconds: int) -> float:
    started, calls = time.perf_counter(), 0
    while time.perf_counter() < started + milliseconds / 1000:
        send(20)
        calls += 20
    return (time.perf_counter() - started) * 1e6 / calls


send(min(len(listed), 1000))
one_round(int(warm_up))
print(one_round(int(length)))
