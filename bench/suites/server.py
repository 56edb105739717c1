"""The decision API over HTTP/1.1.

64 keep-alive connections ask about 10,000 users, and all are admitted. Figures are the server's CPU time. nginx is
Debian's build, and answers a GET under `limit_req` with an empty image. To send the same headers, it adds a copy of
Weirgate's as constants. throttlecrab-server and bare hyper are plain builds.
"""

from collections.abc import Iterator

from harness import GUIDED, PLAIN, Row, Sitting, cpu_per_request, free_port, get, need_apt, need_crate, post, program
from harness.http_load import rate_limit_headers
from harness.nginx import LIMIT, LIMIT_ZONE, add_headers, nginx

BUILDS = [PLAIN, GUIDED]
USERS = [f"user-{number}" for number in range(10_000)]
BATCH = 100
PEERS = {
    "nginx": "nginx with no rate limit headers",
    "nginx headers": "nginx with the same headers",
    "throttlecrab": "throttlecrab-server",
    "floor": "bare hyper, fixed reply",
}


def install() -> None:
    need_apt("wrk", "wrk")
    need_apt("nginx", "nginx-light")
    need_crate("throttlecrab-server", "0.4.40", built_with={"protoc": "protobuf-compiler"})


def measure(sitting: Sitting) -> Iterator[Row]:
    checks = [post("/v1/check", {"user": user}) for user in USERS]
    starts = range(0, len(USERS), BATCH)
    batches = [post("/v1/batch", [{"user": user} for user in USERS[start : start + BATCH]]) for start in starts]
    no_headers = sitting.file("policy.yaml", "{headers: none, rules: [{limit: 1000000/s}]}")
    loads = {}
    for build in BUILDS:
        weirgate = sitting.weirgate("serve", "--limit", "1000000/s", build=build)
        loads[f"{build.name} check"] = weirgate, checks
        loads[f"{build.name} batch"] = weirgate, batches
        loads[f"{build.name} none"] = sitting.weirgate("serve", "--policy", no_headers, build=build), checks

    headers = add_headers(rate_limit_headers(weirgate, "POST", "/v1/check", "{}"))
    gets = [get("/", {"X-User": user}) for user in USERS]
    for name, directives in [("nginx", ""), ("nginx headers", headers)]:
        # `return` would answer before the limiter runs.
        loads[name] = nginx(sitting, f"{LIMIT} {directives} empty_gif;", LIMIT_ZONE), gets

    port = free_port()
    crab = sitting.server(["throttlecrab-server", "--http", "--http-host", "127.0.0.1", "--http-port", port], port)
    limit = {"max_burst": 1_000_000, "count_per_period": 1_000_000, "period": 1}
    loads["throttlecrab"] = crab, [post("/throttle", {"key": user, **limit}) for user in USERS]
    port = free_port()
    loads["floor"] = sitting.server([*program("hyper_floor"), port], port), checks

    cpu = sitting.compare({name: cpu_per_request(sitting, *load) for name, load in loads.items()}, rounds=9)
    for build, peers in [(GUIDED, ["nginx headers", "nginx"]), (PLAIN, list(PEERS))]:
        work, (check, batch, none) = (
            f"`/v1/check`, {build.name}",
            (cpu[f"{build.name} {it}"] for it in ("check", "batch", "none")),
        )
        yield from (Row(work, "µs", check, PEERS[peer], cpu[peer]) for peer in peers)
        yield Row(f"{work}, with `headers: none`", "µs", none, PEERS["nginx"], cpu["nginx"])
        yield Row(
            f"Each decision in a `/v1/batch` of {BATCH}, {build.name}", "µs", batch / BATCH, "its `/v1/check`", check
        )
