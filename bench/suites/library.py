"""The library, in process.

Wall time for each call, over 1,000,000 calls in random order of key, all admitted. The peer is governor 0.10.
"""

import json
import subprocess
from collections.abc import Iterator

from harness import Row, Sitting, program

PEERS = {"ahash": "governor with ahash", "governor": "governor with its default hasher"}


def _cases(part: str, sitting: Sitting) -> dict[str, dict[str, float]]:
    command = [*program("in_process"), part, "1" if sitting.short else "7"]
    cases: dict[str, dict[str, float]] = json.loads(subprocess.check_output(command))
    return cases


def measure(sitting: Sitting) -> Iterator[Row]:
    keyed = _cases("keyed", sitting)
    for keys in (1, 10_000, 1_000_000):
        for threads in (1, 2):
            times = keyed[f"{keys} {threads}"]
            subject = "one hot key" if keys == 1 else f"{keys:,} keys"
            work = f"Keyed check, {subject}, {'one thread' if threads == 1 else 'two threads'}"
            for peer in PEERS if keys > 1 and threads == 1 else ["ahash"]:
                yield Row(work, "ns", times["weirgate"], PEERS[peer], times[peer])
    yield Row("Memory for a key", "bytes", keyed["memory"]["weirgate"], "governor", keyed["memory"]["governor"])
    policy = _cases("policy", sitting)
    rules, paths = policy["rules"], policy["paths"]
    for case, work in [("one", "Decision, one rule"), ("three", "Decision, 3 rules, a tier and load")]:
        for peer, name in PEERS.items():
            yield Row(work, "ns", rules[case], f"one check of {name}", rules[peer])
    yield Row("Decision, 1,000 path rules", "ns", paths["1000"], "10 path rules", paths["10"])
