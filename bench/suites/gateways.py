"""Envoy's rate limit service over gRPC, and forward auth.

gRPC has 8 connections of 32 streams, and forward auth 64 keep-alive connections. Both ask about 10,000 clients, and
all are admitted. Redis shares a core with the load, and its own CPU time is not in the figures.
"""

from collections.abc import Callable

from harness import Row, Sitting, at_most, cpu_per_request, free_port, get, need_apt, post, program, ratio_at_most
from harness.process import LOAD_CORE, Command, Server, output_of
from harness.tools import BenchError

CONFIG = "{domain: bench, descriptors: [{key: user, rate_limit: {unit: minute, requests_per_unit: 1000000}}]}"
POLICY = "rules: [{limit: 1000000/minute}]"
ADDRESSES = [f"10.0.{number // 256}.{number % 256}" for number in range(10_000)]
ENVOY_TIMEOUT_MS = 20


def install() -> None:
    need_apt("wrk", "wrk")
    need_apt("redis-server", "redis-server")


def _load(server: Server, seconds: int, *rate: int) -> tuple[int, float]:
    """The number of calls, and their p99 in milliseconds."""
    calls, refused, p99_us = map(int, output_of([program("grpc_load"), server.port, seconds, *rate]).split())
    if refused:
        raise BenchError(f"{refused} of {calls} calls were not admitted:\n{server.log.read_text()[-2000:]}")
    return calls, p99_us / 1000


def _cpu_per_call(server: Server) -> Callable[[], float]:
    def one_round() -> float:
        before = server.cpu_seconds()
        calls, _ = _load(server, 1)
        return (server.cpu_seconds() - before) * 1e6 / calls

    return one_round


def _grpc(sitting: Sitting) -> list[Row]:
    port = free_port()
    redis: Command = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", sitting.folder]
    sitting.server(redis, port, LOAD_CORE)
    stores = {"in memory": ("memory", 1.75), "on Redis": (f"redis://127.0.0.1:{port}", 3)}
    planners = {
        "`--envoy-config`": ("--envoy-config", sitting.file("ratelimit.yaml", CONFIG)),
        "a policy": ("--policy", sitting.file("policy.yaml", POLICY)),
        "a policy with `headers: none`": ("--policy", sitting.file("policy.yaml", f"{POLICY}\nheaders: none")),
    }
    servers = {
        (where, planner): sitting.weirgate("serve", *flags, "--store", store)
        for where, (store, _) in stores.items()
        for planner, flags in planners.items()
    }
    port = free_port()
    floor = sitting.server([program("h2_floor"), port], port)

    contenders = {" ".join(case): _cpu_per_call(server) for case, server in servers.items()}
    cpu = sitting.compare(contenders | {"floor": _cpu_per_call(floor)})
    rows = [
        Row(
            f"gRPC decision {where} by {planner}, server CPU",
            "µs",
            cpu[f"{where} {planner}"],
            "bare `h2`, fixed reply",
            cpu["floor"],
            ratio_at_most(stores[where][1]),
        )
        for where, planner in servers
    ]

    server = servers["on Redis", "`--envoy-config`"]
    half = _load(server, 2)[0] // 4
    p99 = sitting.compare({"p99": lambda: _load(server, 2, half)[1]})["p99"]
    for each in servers.values():
        if "WARN" in each.log.read_text() or "ERROR" in each.log.read_text():
            raise BenchError(f"not every call may have reached its store:\n{each.log.read_text()[-2000:]}")
    work = f"gRPC on Redis, p99 at half of peak load ({half:,} calls a second)"
    return [*rows, Row(work, "ms", p99, "Envoy's timeout", ENVOY_TIMEOUT_MS, at_most(ENVOY_TIMEOUT_MS / 4))]


def _forward_auth(sitting: Sitting) -> Row:
    weirgate = sitting.weirgate("serve", "--limit", "1000000/s")
    checks = [post("/v1/check", {"ip": ip, "method": "GET", "host": "a.test", "path": "/search"}) for ip in ADDRESSES]
    head = {"X-Forwarded-Method": "GET", "X-Forwarded-Host": "a.test", "X-Forwarded-Uri": "/search"}
    heads = [get("/v1/forward-auth", {"X-Forwarded-For": ip, **head}) for ip in ADDRESSES]
    cpu = sitting.compare(
        {"auth": cpu_per_request(sitting, weirgate, heads), "check": cpu_per_request(sitting, weirgate, checks)},
        rounds=7,
    )
    return Row(
        "Forward auth, server CPU", "µs", cpu["auth"], "`/v1/check`, same request", cpu["check"], ratio_at_most(1)
    )


def measure(sitting: Sitting) -> list[Row]:
    return [*_grpc(sitting), _forward_auth(sitting)]
