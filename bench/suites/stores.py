"""The file store and Redis.

Callers are closed loops in one process, on one core, over 10,000 keys; Redis has the other core. The script is INCR,
EXPIRE and TTL, called through redis-rs.
"""

import re
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from harness import (
    ROOT,
    TOOLS,
    Row,
    Sitting,
    at_least,
    at_most,
    free_port,
    http_load,
    need_apt,
    output_of,
    post,
    program,
    ratio_at_least,
    ratio_at_most,
    shell,
)
from harness.process import Command

PEERS = TOOLS / "redis-peers"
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
    if not (PEERS / "node_modules/ioredis").exists():
        shell("npm", "install", "--silent", "--prefix", PEERS, "rate-limiter-flexible@11.7.1", "ioredis@6.2.0")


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
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        options: Command = ["--bind", "127.0.0.1", "--port", self.port, "--save", "", "--dir", sitting.folder]
        sitting.server(["redis-server", *options], self.port)

    def policy(self, rule: str, store: str = "") -> str:
        text = f"store: {store or self.url}\nstore_timeout: 5s\nrules: [{{name: api, {rule}}}]"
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

    def weirgate(self, callers: int, rule: str = ROOMY, store: str = "") -> Command:
        return [program("stores_load"), "weirgate", self.policy(rule, store), 1, callers, KEYS, MILLISECONDS]

    def script(self, connections: int, callers: int) -> Command:
        return [program("stores_load"), "script", self.url, connections, callers, KEYS, MILLISECONDS]

    def compare(self, figure: Callable[[Run], float], commands: dict[str, Command]) -> dict[str, float]:
        def contender(command: Command) -> Callable[[], float]:
            return lambda: figure(self.run(command))

        return self.sitting.compare({name: contender(command) for name, command in commands.items()}, rounds=3)


def _exactness(bench: Bench, name: str, rule: str) -> Row:
    policy = bench.policy(rule)
    servers = [bench.sitting.weirgate("serve", "--policy", policy) for _ in range(4)]
    loads = [http_load(bench.sitting, server, [post("/v1/check", {"user": "ann"})]) for server in servers]
    with ThreadPoolExecutor(len(loads)) as pool:
        admitted = sum(load.requests - load.refused for load in pool.map(lambda send: send(), loads))
    for server in servers:
        server.stop()
    work = f"4 servers, 256 callers, one key, `{name}`: {admitted:,} admitted, off by"
    return Row(work, "", abs(admitted - 1000), target=at_most(0))


def _cpu(bench: Bench) -> list[Row]:
    windows = ["fixed_window", "sliding_window"]
    algorithms = ["token_bucket", *windows, "sliding_log"]
    ours = {name: bench.weirgate(64, f"algorithm: {name}, {ROOMY}") for name in algorithms}
    cpu = bench.compare(lambda run: run.redis_cpu, {**ours, "apart": bench.script(64, 64), "one": bench.script(1, 64)})
    flexible: Command = ["node", ROOT / "bench/node/flexible-redis.mjs", PEERS, bench.url, 64, KEYS, MILLISECONDS]
    both = bench.compare(lambda run: run.redis_cpu + run.client_cpu, {"ours": ours["token_bucket"], "theirs": flexible})
    work, apart = "Redis's CPU for each decision, 64 callers", "the script, a connection each"
    together = "Client and Redis CPU together, 64 callers"
    return [
        Row(work, "µs", cpu["token_bucket"], apart, cpu["apart"], ratio_at_most(0.333)),
        Row(work, "µs", cpu["token_bucket"], "the script, pipelined on one connection", cpu["one"]),
        *(Row(f"The same, `{name}`", "µs", cpu[name], apart, cpu["apart"]) for name in windows),
        Row("The same, `sliding_log`", "µs", cpu["sliding_log"], apart, cpu["apart"], ratio_at_most(0.5)),
        Row(together, "µs", both["ours"], "rate-limiter-flexible", both["theirs"], ratio_at_most(0.5)),
    ]


def _lone_caller(bench: Bench) -> list[Row]:
    on_file = bench.weirgate(1, store=f"file:{bench.sitting.folder / 'state'}")
    commands = {"redis": bench.weirgate(1), "script": bench.script(1, 1), "file": on_file}
    time = bench.compare(lambda run: run.micros / run.decisions, commands)
    rate = {name: 1e6 / micros for name, micros in time.items()}
    return [
        Row("Latency of a lone caller", "µs", time["redis"], "the script", time["script"], ratio_at_most(1.25)),
        Row("File store, one caller", "/s", rate["file"], "one caller on Redis", rate["redis"], ratio_at_least(8)),
    ]


def _leases(bench: Bench) -> list[Row]:
    def hot_key(rate: int) -> Run:
        policy = bench.policy(f"limit: {rate}/s, lease: true")
        return bench.run([program("stores_load"), "weirgate", policy, 4, 64, 1, 2000])

    rate = 20_000
    within, beyond = hot_key(100_000_000), hot_key(rate)
    share = 100 * beyond.admitted / (rate + rate * beyond.micros / 1e6)
    work, flooded = "One hot key with `lease: true`, 4 nodes", f"The same, flooding {rate:,}/s"
    calls = "decisions for each Redis call"
    return [
        Row(f"{work}, all admitted: {calls}", "", within.decisions / within.script_calls, target=at_least(100)),
        Row(f"{flooded}: {calls}", "", beyond.decisions / beyond.script_calls, target=at_least(100)),
        Row(f"{flooded}: admitted, of what an exact bucket would", "%", share, target=at_least(98)),
        Row(f"{flooded}: admitted beyond that", "%", max(share - 100, 0), target=at_most(0)),
    ]


def measure(sitting: Sitting) -> list[Row]:
    bench = Bench(sitting)
    exact = [_exactness(bench, name, rule) for name, rule in EXACTLY_1000.items()]
    return [*exact, *_cpu(bench), *_lone_caller(bench), *_leases(bench)]
