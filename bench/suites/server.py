"""The decision API over HTTP/1.1.

64 keep-alive connections ask about 10,000 users, and all are admitted.
"""

from harness import Row, Sitting, cpu_per_request, free_port, get, need_apt, need_crate, post, program, ratio_at_most
from harness.nginx import LIMIT, LIMIT_ZONE, nginx

USERS = [f"user-{number}" for number in range(10_000)]
BATCH = 100


def install() -> None:
    need_apt("wrk", "wrk")
    need_apt("nginx", "nginx-light")
    need_crate("throttlecrab-server", "0.4.40", built_with={"protoc": "protobuf-compiler"})


def measure(sitting: Sitting) -> list[Row]:
    weirgate = sitting.weirgate("serve", "--limit", "1000000/s")
    # nginx sends no rate limit headers.
    no_headers = sitting.file("policy.yaml", "{headers: none, rules: [{limit: 1000000/s}]}")
    bare = sitting.weirgate("serve", "--policy", no_headers)
    checks = [post("/v1/check", {"user": user}) for user in USERS]
    starts = range(0, len(USERS), BATCH)
    batches = [post("/v1/batch", [{"user": user} for user in USERS[start : start + BATCH]]) for start in starts]

    # `return` would answer before the limiter runs.
    limit_req = nginx(sitting, f"{LIMIT} empty_gif;", LIMIT_ZONE)
    gets = [get("/", {"X-User": user}) for user in USERS]

    port = free_port()
    crab = sitting.server(["throttlecrab-server", "--http", "--http-host", "127.0.0.1", "--http-port", port], port)
    limit = {"max_burst": 1_000_000, "count_per_period": 1_000_000, "period": 1}
    throttles = [post("/throttle", {"key": user, **limit}) for user in USERS]

    port = free_port()
    floor = sitting.server([program("hyper_floor"), port], port)

    cpu = sitting.compare(
        {
            "check": cpu_per_request(sitting, weirgate, checks),
            "nginx": cpu_per_request(sitting, limit_req, gets),
            "no headers": cpu_per_request(sitting, bare, checks),
            "batch": cpu_per_request(sitting, weirgate, batches),
            "throttlecrab": cpu_per_request(sitting, crab, throttles),
            "floor": cpu_per_request(sitting, floor, checks),
        },
        rounds=7,
    )
    check, batch = "`/v1/check`, server CPU", f"`/v1/batch` of {BATCH}, server CPU for each decision"
    return [
        Row(check, "µs", cpu["check"], "nginx `limit_req`", cpu["nginx"], ratio_at_most(1)),
        Row(check, "µs", cpu["check"], "throttlecrab-server", cpu["throttlecrab"]),
        Row(check, "µs", cpu["check"], "bare hyper, fixed reply", cpu["floor"]),
        Row(f"{check}, with `headers: none`", "µs", cpu["no headers"], "nginx `limit_req`", cpu["nginx"]),
        Row(batch, "µs", cpu["batch"] / BATCH, "nginx `limit_req`", cpu["nginx"], ratio_at_most(0.1)),
    ]
