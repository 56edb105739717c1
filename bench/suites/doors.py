"""Every algorithm and store through every door, in microseconds for each decision.

Keys are skewed: of 10,000, the first 100 get half of the calls. The server's doors show its CPU time under 64 callers
(gRPC: 256, with uniform short keys). The others show the wall time of one caller, which on Redis is a round trip. Slots
are taken and left to expire, except through the layer and the proxy. Each figure is from one short round.
"""

import itertools
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from harness import LOAD_CORE, ROOT, SERVER_CORE, Server, Sitting, free_port, get, http_load, output_of, post, program
from harness.nginx import nginx
from harness.process import Command
from suites import express, python, spring, stores

ALGORITHMS = ["token_bucket", "leaky_bucket", "fixed_window", "sliding_log", "sliding_window"]
DOORS = ["Library", "Layer", "Node", "Python", "Java", "HTTP", "Batch", "gRPC", "Proxy"]
USERS = 10_000
BATCH = 100
AMPLE = "limit: 100000000/minute"


def _skewed(padding: int = 0) -> list[str]:
    chance = random.Random(1)
    return [f"user-{int(USERS ** chance.random())}".ljust(padding, "x") for _ in range(20_000)]


@dataclass(frozen=True)
class Work:
    name: str
    rules: list[str]
    """With KEY for the attribute that names the client."""
    keys: list[str] = field(default_factory=_skewed)


WORK = [
    *(Work(f"`{name}`", [f"key: KEY, algorithm: {name}, {AMPLE}"]) for name in ALGORITHMS),
    Work("`concurrency`", ["key: KEY, concurrency: 100000000"]),
    Work("keys of 1 kB", [f"key: KEY, {AMPLE}"], _skewed(1000)[:2000]),
    Work("mostly refused", ["key: KEY, limit: 1/hour"], [f"user-{number}" for number in range(100)]),
    Work(
        "1,000 rules",
        [
            f"key: KEY, {AMPLE}, match: {{KEY: {[f'user-{n}' for n in range(rule, USERS, 1000)]}}}"
            for rule in range(1000)
        ],
    ),
    Work("one log of 100,000", ["key: global, algorithm: sliding_log, limit: 100000/minute"]),
]


def install() -> None:
    for suite in (express, python, spring, stores):
        suite.install()


def build() -> None:
    for suite in (express, python, spring):
        suite.build()


def _jar() -> Path:
    return next((ROOT / "bindings/java/target").glob("weirgate-spring-boot-starter-*[0-9].jar"))


def _server_cpu(server: Server, send: Callable[[], int]) -> float:
    before = server.cpu_seconds()
    decisions = send()
    return (server.cpu_seconds() - before) * 1e6 / decisions


def _row(sitting: Sitting, work: Work, fresh_store: Callable[[], str], upstream: str) -> list[float]:
    def policy(key: str) -> Path:
        rules = "".join(
            f"- {{name: r{number}, {rule.replace('KEY', key)}}}\n" for number, rule in enumerate(work.rules)
        )
        return sitting.file("policy.yaml", f"{fresh_store()}\nrules:\n{rules}")

    keys = sitting.file("keys", "\n".join(work.keys))

    def caller(command: Command, key: str = "user") -> float:
        return float(output_of([*command, policy(key), keys], [SERVER_CORE]))

    def over_http(server: Server, requests: list[str], size: int = 1) -> float:
        send = http_load(sitting, server, requests, connections=64 if size == 1 else 4)
        return _server_cpu(server, lambda: send().requests * size)

    figures = [
        caller([program("door"), "library"]),
        caller([program("door"), "tower"], "header.x-user"),
        caller(["node", ROOT / "bench/node/door.mjs"]),
        caller([python.PYTHON, python.HERE / "door.py"]),
        caller(["java", "-cp", f"{_jar()}:{sitting.folder}", "Door"]),
    ]
    bodies = [{"user": key} for key in work.keys]
    batches = [post("/v1/batch", bodies[start : start + BATCH]) for start in range(0, len(bodies), BATCH)]
    server = sitting.weirgate("serve", "--policy", policy("user"))
    figures += [
        over_http(server, [post("/v1/check", body) for body in bodies]),
        over_http(server, batches, BATCH),
        _server_cpu(server, lambda: int(output_of([program("grpc_load"), server.port, 1]).split()[0])),
    ]
    server.stop()
    proxy = sitting.weirgate("proxy", "--upstream", upstream, "--policy", policy("header.x-user"))
    figures.append(over_http(proxy, [get("/", {"X-User": key}) for key in work.keys]))
    proxy.stop()
    return figures


def measure(sitting: Sitting) -> str:
    port, numbers = free_port(), itertools.count()
    redis: Command = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", sitting.folder]
    sitting.server(redis, port, LOAD_CORE)
    upstream = f"http://127.0.0.1:{nginx(sitting, 'empty_gif;', core=LOAD_CORE).port}"
    output_of(
        [
            "javac",
            "-Xlint:all,-path",
            "-proc:none",
            "-cp",
            _jar(),
            "-d",
            sitting.folder,
            ROOT / "bench/java/src/door/Door.java",
        ]
    )
    fresh_stores: dict[str, Callable[[], str]] = {
        "memory": lambda: "store: memory",
        "file": lambda: f"store: file:{sitting.folder}/store-{next(numbers)}",
        "Redis": lambda: f"store: redis://127.0.0.1:{port}\nnamespace: n{next(numbers)}\non_store_failure: deny",
    }
    lines = [["Store", "Work", *DOORS], ["---", "---", *["--:"] * len(DOORS)]]
    for (store, fresh_store), work in itertools.product(fresh_stores.items(), WORK):
        lines.append([store, work.name, *(f"{figure:.3g}" for figure in _row(sitting, work, fresh_store, upstream))])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
