"""door.py POLICY KEYS: one caller's microseconds for each decision, in the second of two rounds."""

import itertools
import sys
import time
from pathlib import Path

from weirgate import Limiter

limiter = Limiter(policy=sys.argv[1])
keys = itertools.cycle(Path(sys.argv[2]).read_text().splitlines())


def one_round() -> float:
    started, calls = time.perf_counter(), 0
    while time.perf_counter() < started + 0.15:
        for key in itertools.islice(keys, 50):
            limiter.check(key)
        calls += 50
    return (time.perf_counter() - started) * 1e6 / calls


one_round()
print(one_round())
