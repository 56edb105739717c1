"""The library, in process.

Wall time for each call, over 1,000,000 calls in random order of key, all admitted. The peer is governor 0.10.
"""

import json
import subprocess

from harness import Row, Sitting, at_most, program, ratio_at_most


def _cases(part: str, sitting: Sitting) -> dict[str, dict[str, float]]:
    command = [str(program("in_process")), part, "3" if sitting.short else "9"]
    cases: dict[str, dict[str, float]] = json.loads(subprocess.check_output(command))
    return cases


def measure(sitting: Sitting) -> list[Row]:
    keyed, policy, rows = _cases("keyed", sitting), _cases("policy", sitting), []
    for keys in (1, 10_000, 1_000_000):
        for threads in (1, 2):
            times = keyed[f"{keys} {threads}"]
            subject = "one hot key" if keys == 1 else f"{keys:,} keys"
            work = f"Keyed check, {subject}, {'one thread' if threads == 1 else 'two threads'}"
            if keys > 1:
                rows.append(Row(work, "ns", times["weirgate"], "governor", times["governor"], ratio_at_most(0.5)))
            rows.append(Row(work, "ns", times["weirgate"], "governor with ahash", times["ahash"], ratio_at_most(1)))
    memory, rules, paths = keyed["memory"], policy["rules"], policy["paths"]
    return [
        *rows,
        Row("Memory for a key", "bytes", memory["weirgate"], "governor", memory["governor"], at_most(64)),
        Row("Decision, one rule", "ns", rules["one"], "one governor check", rules["governor"]),
        Row(
            "Decision, 3 rules, a tier and load",
            "ns",
            rules["three"],
            "one governor check",
            rules["governor"],
            ratio_at_most(5),
        ),
        Row("Decision, 1,000 path rules", "ns", paths["1000"], "10 path rules", paths["10"], ratio_at_most(2)),
    ]
