"""Algorithms and stores through every door.

Figures are microseconds for each request, in plain builds, each from one short round. Keys are skewed: of 10,000, the
first 100 get half of the calls. The first five doors show the wall time of one caller, which on Redis is a round trip.
The others show the server's CPU time under 64 callers (gRPC: 256; batches of 100: 4). Auth is forward auth. It, the
layer and the proxy take the user from a trusted header.

Every door frees its slots. A caller does so by a ticket, and the layer and the proxy by themselves. Envoy and the
forward-auth gateways cannot, so there the load posts each ticket to `/v1/settle`, as their application must. A batch's
tickets are also posted one at a time.
"""

import random
from collections.abc import Iterator

from harness import LOAD_CORE, Sitting
from harness.doors import DOORS, Doors, Work, install, new_stores
from harness.redis import redis_url

__all__ = ["HEAD", "install", "measure"]

HEAD = [["Store", "Work", *DOORS], ["---", "---", *["--:"] * len(DOORS)]]
USERS = 10_000
AMPLE = {"limit": "100000000/minute"}
ROUND_SECONDS = 0.2


def skewed(padding: int = 0) -> list[dict[str, str]]:
    chance = random.Random(1)
    return [{"user": f"user-{int(USERS ** chance.random())}".ljust(padding, "x")} for _ in range(20_000)]


def _work() -> dict[str, list[Work]]:
    users = skewed()
    bucket, log, *windows = (
        Work(f"`{name}`", [{"algorithm": name, **AMPLE}], users)
        for name in ("token_bucket", "sliding_log", "fixed_window", "sliding_window")
    )
    # Too few to last through a round unless they are freed.
    slots = Work("`concurrency`", [{"concurrency": 1000}], users, settlement={})
    long_keys = Work("keys of 1 kB", [AMPLE], skewed(1000)[:2000])
    few = [{"user": f"user-{number}"} for number in range(100)]
    refused = Work("mostly refused", [{"limit": "1/hour"}], few, must_admit=False)
    matches = ({"user": [f"user-{number}" for number in range(rule, USERS, 1000)]} for rule in range(1000))
    rules = Work("1,000 rules", [{**AMPLE, "match": match} for match in matches], users)
    shared_log = {"key": "global", "algorithm": "sliding_log", "limit": "100000/minute"}
    long_log = Work("one log of 100,000", [shared_log], users, must_admit=False)
    return {
        "memory": [bucket, *windows, log, slots, long_keys, refused, rules, long_log],
        "file": [bucket, log, slots, long_keys],
        "Redis": [bucket, log, slots, refused],
    }


def measure(sitting: Sitting) -> Iterator[list[str]]:
    stores = new_stores(sitting, redis_url(sitting, LOAD_CORE))
    for store, works in _work().items():
        for work in works:
            yield [store, work.name, *Doors(sitting, work, stores[store], seconds=ROUND_SECONDS).cells()]
