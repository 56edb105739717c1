"""Envoy's rate limit service over gRPC, and forward auth.

gRPC has 8 connections of 32 streams, and forward auth 64 keep-alive connections. Both ask about 10,000 clients, and
all are admitted. Figures are the server's CPU time. Redis shares a core with the load, and its own time is not in them.
Bare `h2` is a plain build that gives every call a fixed reply. A policy's answer has six headers, and the others none.
"""

import itertools
from collections.abc import Callable, Iterator

from harness import (
    GUIDED,
    LOAD_CORE,
    PLAIN,
    Row,
    Server,
    Sitting,
    cpu_per_request,
    free_port,
    get,
    need_apt,
    post,
    program,
)
from harness.doors import attributes_file, grpc_calls
from harness.http_load import ROUND_SECONDS
from harness.redis import redis_url

BUILDS = [GUIDED, PLAIN]
CONFIG = "{domain: bench, descriptors: [{key: user, rate_limit: {unit: minute, requests_per_unit: 1000000}}]}"
POLICY = "rules: [{limit: 1000000/minute}]"
ADDRESSES = [f"10.0.{number // 256}.{number % 256}" for number in range(10_000)]
ENVOY_TIMEOUT_MS = 20


def install() -> None:
    need_apt("wrk", "wrk")
    need_apt("redis-server", "redis-server")


def _grpc(sitting: Sitting) -> Iterator[Row]:
    users = attributes_file(sitting, [{"user": f"user-{number}"} for number in range(10_000)])

    def cpu_per_call(server: Server) -> Callable[[], float]:
        return lambda: server.cpu_for_each(lambda: grpc_calls(server, users, ROUND_SECONDS)[0])

    stores = {"in memory": "memory", "on Redis": redis_url(sitting, LOAD_CORE)}
    planners = {
        "`--envoy-config`": ("--envoy-config", sitting.file("ratelimit.yaml", CONFIG)),
        "a policy": ("--policy", sitting.file("policy.yaml", POLICY)),
    }
    servers = {
        f"gRPC {where} by {planner}, {build.name}": sitting.weirgate(
            "serve", *planners[planner], "--store", stores[where], build=build
        )
        for build, where, planner in itertools.product(BUILDS, stores, planners)
    }
    port = free_port()
    floor = sitting.server([*program("h2_floor"), port], port)
    cpu = sitting.compare({name: cpu_per_call(server) for name, server in {**servers, "floor": floor}.items()}, 7)

    server = servers[f"gRPC on Redis by `--envoy-config`, {GUIDED.name}"]
    half = grpc_calls(server, users, 1)[0] // 2
    p99 = sitting.compare({"p99": lambda: grpc_calls(server, users, 2, half)[1]}, rounds=3)["p99"]
    for each in servers.values():
        if "WARN" in each.log.read_text() or "ERROR" in each.log.read_text():
            raise each.error("not every call may have reached its store")
    yield from (Row(name, "µs", cpu[name], "bare `h2`", cpu["floor"]) for name in servers)
    work = f"gRPC on Redis, {GUIDED.name}: p99 at half of peak load ({half:,} calls a second)"
    yield Row(work, "ms", p99, "Envoy's timeout", ENVOY_TIMEOUT_MS)


def _forward_auth(sitting: Sitting) -> Iterator[Row]:
    checks = [post("/v1/check", {"ip": ip, "method": "GET", "host": "a.test", "path": "/search"}) for ip in ADDRESSES]
    head = {"X-Forwarded-Method": "GET", "X-Forwarded-Host": "a.test", "X-Forwarded-Uri": "/search"}
    heads = [get("/v1/forward-auth", {"X-Forwarded-For": ip, **head}) for ip in ADDRESSES]
    contenders = {}
    for build in BUILDS:
        weirgate = sitting.weirgate("serve", "--limit", "1000000/s", build=build)
        contenders[f"{build.name} auth"] = cpu_per_request(sitting, weirgate, heads)
        contenders[f"{build.name} check"] = cpu_per_request(sitting, weirgate, checks)
    cpu = sitting.compare(contenders)
    for name in (build.name for build in BUILDS):
        yield Row(
            f"Forward auth, {name}", "µs", cpu[f"{name} auth"], "its `/v1/check`, same request", cpu[f"{name} check"]
        )


def measure(sitting: Sitting) -> Iterator[Row]:
    for part in (_grpc, _forward_auth):
        with sitting.part(part.__name__):
            yield from part(sitting)
