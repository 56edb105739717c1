"""What metrics and top clients cost, and how they bear a crowd.

The crowd is 1,000,000 clients who send one request each. Among them, ten others send 1,000 each.
"""

import json
import re
import urllib.request
from typing import Any

from harness import BenchError, Row, Server, Sitting, cpu_per_request, need_apt, output_of, post, program

USERS = [f"user-{number}" for number in range(10_000)]
HEAVY = [f"heavy-{number}" for number in range(10)]
CROWD = 1_000_000
BATCH = 1_000
LIMIT = ["serve", "--limit", "1000000/s"]


def install() -> None:
    need_apt("wrk", "wrk")


def _fetch(port: int, path: str, body: object = None) -> bytes:
    data = None if body is None else json.dumps(body).encode()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{port}{path}", data, timeout=30) as response:
        answer: bytes = response.read()
    return answer


def _crowd(server: Server) -> list[Row]:
    _fetch(server.port, "/v1/check", {"user": "first"})
    listener = re.search(r"admin listener on 127\.0\.0\.1:(\d+)", server.log.read_text())
    if listener is None:
        raise BenchError("the server's log names no admin listener")
    admin = int(listener[1])

    def series() -> int:
        return sum(not line.startswith(b"#") for line in _fetch(admin, "/metrics").splitlines())

    def ask(path: str, body: object = None) -> Any:
        return json.loads(_fetch(admin, path, body))

    before = series()
    for start in range(0, CROWD, BATCH):
        users = [*(f"light-{number}" for number in range(start, start + BATCH)), *HEAVY]
        _fetch(server.port, "/v1/batch", [{"user": user} for user in users])
    listed = {row["client"] for row in ask("/v1/top")["by_use"][: len(HEAVY)]}
    found = sum(ask("/v1/lookup", {"key": user})["clients"][0] in listed for user in HEAVY)
    return [
        Row("1,000,000 distinct clients: series added", "", series() - before),
        Row("1,000,000 distinct clients: found of the 10 heaviest", "", found),
    ]


def measure(sitting: Sitting) -> list[Row]:
    checks = [post("/v1/check", {"user": user}) for user in USERS]
    on, off = sitting.weirgate(*LIMIT), sitting.weirgate(*LIMIT, "--no-metrics")
    cpu = sitting.compare(
        {"on": cpu_per_request(sitting, on, checks), "off": cpu_per_request(sitting, off, checks)}, rounds=15
    )
    admitted_on, admitted_off, refused_on, refused_off = map(float, output_of(program("observer_cost")).split())
    peer = "with metrics off"
    return [
        Row("`/v1/check`, server CPU", "µs", cpu["on"], peer, cpu["off"]),
        Row("An admission in process", "ns", admitted_on, peer, admitted_off),
        Row("A refusal in process", "ns", refused_on, peer, refused_off),
        *_crowd(sitting.weirgate(*LIMIT)),
    ]
