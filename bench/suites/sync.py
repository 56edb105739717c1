"""Three nodes with `sync: 250ms`, and Redis 80 ms away.

The nodes share one process and one core, and get requests at a steady rate; Redis has the other core. The script is
INCR, EXPIRE and TTL, called by 64 callers that share one connection.
"""

from harness import Command, Row, Sitting, need_apt, output_of, program
from suites.stores import Bench

ROUND_TRIP_MS = 80
NODES = 3
REPORTS_PER_SECOND = 4


def install() -> None:
    need_apt("redis-server", "redis-server")


def _load(bench: Bench, limit: int, spread: str, keys: int, per_second: int, seconds: int) -> Command:
    return [*program("sync_load"), bench.port, limit, spread, ROUND_TRIP_MS, keys, per_second // 1000, seconds * 1000]


def _waiting(bench: Bench) -> list[Row]:
    limit = 10_000
    _, _, far, waited = map(int, output_of(_load(bench, limit, "skewed", 10_000, 15_000, 5)).split())
    bench.ask("flushall")
    _, admitted, _, _ = map(int, output_of(_load(bench, limit, "even", 1, 6_000, 3)).split())
    skewed = "10,000 skewed keys under `10000/month`, 15,000 requests a second"
    unhindered, excess = 100 * (1 - waited / far), 100 * (admitted - limit) / limit
    return [
        Row(f"{skewed}: no wait, on keys seen and below half their limit", "%", unhindered),
        Row("One key, 6,000 requests a second: admitted beyond its limit", "%", excess),
    ]


def _cpu(bench: Bench) -> Row:
    keys = 500
    ours = _load(bench, 1_000_000, "even", keys, keys * NODES * 10 * REPORTS_PER_SECOND, 4)
    cpu = bench.compare(lambda run: run.redis_cpu, {"ours": ours, "script": bench.script(1, 64)})
    work = "Redis's CPU for each decision, with ten requests to a key between reports"
    return Row(work, "µs", cpu["ours"], "the script", cpu["script"])


def measure(sitting: Sitting) -> list[Row]:
    bench = Bench(sitting)
    return [*_waiting(bench), _cpu(bench)]
