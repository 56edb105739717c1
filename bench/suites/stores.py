"""Redis.

Callers are closed loops in one process, on one core, over 10,000 keys; Redis has the other core. The script is INCR,
EXPIRE and TTL, called through redis-rs. Weirgate's callers share one connection, and so do the script's unless the row
says otherwise. In Node, rate-limiter-flexible has ioredis, with its automatic pipelining on.
"""

import re
import subprocess
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from harness import PLAIN, Command, Row, Sitting, http_load, need_apt, output_of, packages, post, program
from harness.redis import redis

KEYS = 10_000
MILLISECONDS = 600
# So slow to recover that every key stays in the store, as the script's do.
ROOMY = "limit: 1000000/365d"
EXACTLY_1000 = {
    "token_bucket": "limit: 1000/365d",
    "leaky_bucket": "algorithm: leaky_bucket, limit: 1000/365d, queue: 999",
    "fixed_window": "algorithm: fixed_window, limit: 1000/365d",
    "sliding_log": "algorithm: sliding_log, limit: 1000/365d",
    "sliding_window": "algorithm: sliding_window, limit: 1000/365d",
    "concurrency": "concurrency: 1000",
}


def install() -> None:
    need_apt("wrk", "wrk")
    need_apt("redis-server", "redis-server")
    packages.install_node()


@dataclass(frozen=True)
class Run:
    decisions: int
    admitted: int
    micros: int
    client_cpu: float
    """Microseconds for each decision, as is `redis_cpu`."""
    redis_cpu: float
    script_calls: int


class Bench:
    def __init__(self, sitting: Sitting) -> None:
        self.sitting = sitting
        self.port = redis(sitting).port
        self.url = f"redis://127.0.0.1:{self.port}"

    def policy(self, rule: str) -> str:
        text = f"store: {self.url}\nstore_timeout: 5s\nrules: [{{name: api, {rule}}}]"
        return str(self.sitting.file("policy.yaml", text))

    def ask(self, *command: str) -> str:
        return subprocess.check_output(["redis-cli", "-p", str(self.port), *command], text=True)

    def _usage(self) -> tuple[float, int]:
        info = self.ask("info", "cpu", "commandstats")
        seconds = sum(map(float, re.findall(r"used_cpu_(?:sys|user):([\d.]+)", info)))
        return seconds * 1e6, sum(map(int, re.findall(r"cmdstat_eval(?:sha)?:calls=(\d+)", info)))

    def run(self, command: Command) -> Run:
        self.ask("flushall")
        cpu_before, calls_before = self._usage()
        decisions, admitted, micros, cpu, *warm_up = map(int, output_of(command).split())
        cpu_after, calls_after = self._usage()
        redis_cpu = (cpu_after - cpu_before) / (decisions + sum(warm_up))
        return Run(decisions, admitted, micros, cpu / decisions, redis_cpu, calls_after - calls_before)

    def weirgate(self, callers: int, rule: str = ROOMY) -> Command:
        return [*program("stores_load"), "weirgate", self.policy(rule), 1, callers, KEYS, MILLISECONDS]

    def script(self, connections: int, callers: int) -> Command:
        return [*program("stores_load"), "script", self.url, connections, callers, KEYS, MILLISECONDS]

    def compare(self, figure: Callable[[Run], float], commands: dict[str, Command]) -> dict[str, float]:
        def contender(command: Command) -> Callable[[], float]:
            return lambda: figure(self.run(command))

        return self.sitting.compare({name: contender(command) for name, command in commands.items()}, rounds=3)


def _exactness(bench: Bench, name: str, rule: str) -> Row:
    policy = bench.policy(rule)
    servers = [bench.sitting.weirgate("serve", "--policy", policy) for _ in range(4)]
    loads = [http_load(bench.sitting, server, [post("/v1/check", {"user": "ann"})], seconds=1) for server in servers]
    with ThreadPoolExecutor(len(loads)) as pool:
        admitted = sum(load.requests - load.refused for load in pool.map(lambda send: send(), loads))
    for server in servers:
        server.stop()
    work = f"4 servers, 256 callers, one key, `{name}`: admitted"
    return Row(work, "", admitted, "the limit", 1000)


def _cpu(bench: Bench) -> Iterator[Row]:
    algorithms = ["token_bucket", "fixed_window", "sliding_window", "sliding_log"]
    ours = {name: bench.weirgate(64, f"algorithm: {name}, {ROOMY}") for name in algorithms}
    cpu = bench.compare(lambda run: run.redis_cpu, {**ours, "apart": bench.script(64, 64), "one": bench.script(1, 64)})
    work = "Redis's CPU for each decision, 64 callers"
    yield from (Row(f"{work}, `{name}`", "µs", cpu[name], "the script", cpu["one"]) for name in algorithms)
    yield Row(f"{work}, `token_bucket`", "µs", cpu["token_bucket"], "the script, a connection each", cpu["apart"])


def _from_node(bench: Bench) -> Row:
    script, load = packages.node(bench.sitting, PLAIN, "redis-callers.mjs"), [64, KEYS, MILLISECONDS]
    commands: dict[str, Command] = {
        "ours": [*script, "weirgate", bench.policy(ROOMY), *load],
        "theirs": [*script, "flexible", bench.url, *load],
    }
    cpu = bench.compare(lambda run: run.redis_cpu + run.client_cpu, commands)
    return Row("Node's and Redis's CPU together, 64 callers", "µs", cpu["ours"], "rate-limiter-flexible", cpu["theirs"])


def _lone_caller(bench: Bench) -> Row:
    commands = {"ours": bench.weirgate(1), "script": bench.script(1, 1)}
    time = bench.compare(lambda run: run.micros / run.decisions, commands)
    return Row("Latency of a lone caller", "µs", time["ours"], "the script", time["script"])


def _leases(bench: Bench) -> list[Row]:
    def hot_key(rate: int) -> Run:
        policy = bench.policy(f"limit: {rate}/s, lease: true")
        return bench.run([*program("stores_load"), "weirgate", policy, 4, 64, 1, 2000])

    rate = 20_000
    within, beyond = hot_key(100_000_000), hot_key(rate)
    share = 100 * beyond.admitted / (rate + rate * beyond.micros / 1e6)
    work, flooded = "One hot key with `lease: true`, 4 nodes", f"The same, flooding {rate:,}/s"
    calls = "decisions for each Redis call"
    return [
        Row(f"{work}, all admitted: {calls}", "", within.decisions / within.script_calls),
        Row(f"{flooded}: {calls}", "", beyond.decisions / beyond.script_calls),
        Row(f"{flooded}: admitted, of what an exact bucket would", "%", share),
        Row(f"{flooded}: admitted beyond that", "%", max(share - 100, 0)),
    ]


def measure(sitting: Sitting) -> Iterator[Row]:
    bench = Bench(sitting)
    yield from (_exactness(bench, name, rule) for name, rule in EXACTLY_1000.items())
    yield from _cpu(bench)
    yield _from_node(bench)
    yield _lone_caller(bench)
    yield from _leases(bench)
