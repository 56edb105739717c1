"""Slots and settled costs, beside a plain decision on the same store.

One thread goes over 10,000 keys in the library. Each figure is the time from the decision to the end of its settlement.
"""

from harness import Row, Sitting, need_apt, output_of, program
from harness.redis import redis_url

WORK = {
    "hold": "a slot, taken and freed by a hold",
    "ticket": "a slot, taken and freed by a ticket",
    "cost": "a cost, reserved and settled",
}


def install() -> None:
    need_apt("redis-server", "redis-server")


def measure(sitting: Sitting) -> list[Row]:
    redis = redis_url(sitting)
    stores = [
        ("Memory", "memory", 1),
        ("File", f"file:{sitting.folder / 'counts'}", 1),
        ("Redis, 1 caller", redis, 1),
        ("Redis, 64 callers", redis, 64),
    ]
    rows = []
    for store, url, callers in stores:
        lines = output_of([*program("tickets"), url, callers]).splitlines()
        micros = {name: float(figure) / 1000 for name, figure in map(str.split, lines)}
        for name, work in WORK.items():
            row = Row(f"{store}: {work}", "µs", micros[name], "a plain decision", micros["plain"])
            rows.append(row)
    return rows
