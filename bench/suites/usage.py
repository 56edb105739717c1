"""History and events: what they add to a decision, a large export, and a fleet that loses nodes.

A decision is under one monthly quota, for 2,000 customers in turn. The one without them is told its user; the one with
them has only an API key, whose lookup is cached. An export is `weirgate usage --csv`, while another client makes one
decision after another on the same server.
"""

import base64
import csv
import http.client
import io
import json
import os
import random
import signal
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from harness import (
    LOAD_CORE,
    PLAIN,
    BenchError,
    Row,
    Server,
    Sitting,
    cpu_per_request,
    free_port,
    need_apt,
    output_of,
    post,
    program,
)
from harness.redis import redis_url

SECRET = "whsec_" + base64.b64encode(os.urandom(32)).decode()
ROOMY = "limit: 1000000000/month"
CUSTOMERS = [f"customer-{number}" for number in range(2_000)]
# One of those that `fill` makes, so that its requests add no row to an export.
FILLED_CLIENT = "user-0"
CALLERS = 6
FLEET_QUOTA = 20


def install() -> None:
    need_apt("redis-server", "redis-server")
    need_apt("wrk", "wrk")


class Application(ThreadingHTTPServer):
    """Answers lookups, and keeps the events that it is sent."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.events: set[tuple[str, int]] = set()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def metered(self) -> str:
        return f"history: true, notify: {{at: [80%, 100%], url: '{self.url}', secret: '{SECRET}'}}"

    def policies(self) -> dict[str, str]:
        lookup = f"identity: {{lookup: {{url: '{self.url}', cache: 1h}}, required: true}},"
        parts = {"plain": ("", ""), "all": (lookup, self.metered())}
        return {name: _policy(top, f"name: {name}, {ROOMY}, {rule}") for name, (top, rule) in parts.items()}


class Handler(BaseHTTPRequestHandler):
    server: Application

    def do_GET(self) -> None:
        self._answer(json.dumps({"user": self.headers["x-api-key"]}).encode())

    def do_POST(self) -> None:
        data = json.loads(self.rfile.read(int(self.headers["content-length"])))["data"]
        self.server.events.add((data["client"], data["threshold"]))
        self._answer(b"")

    def _answer(self, body: bytes) -> None:
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))


def _policy(top: str, rule: str) -> str:
    return f"{{store_timeout: 5s, {top} rules: [{{{rule}}}]}}"


def _serve(sitting: Sitting, store: str, policy: str) -> tuple[Server, str]:
    admin = f"127.0.0.1:{free_port()}"
    arguments: list[str | Path] = ["--policy", sitting.file("policy.yaml", policy), "--store", store]
    return sitting.weirgate("serve", *arguments, "--admin-listen", admin), admin


def _check(connection: http.client.HTTPConnection, request: dict[str, str]) -> bool:
    connection.request("POST", "/v1/check", json.dumps(request).encode())
    with connection.getresponse() as response:
        response.read()
        return response.status == http.client.OK


def _decisions(sitting: Sitting, application: Application) -> list[Row]:
    redis, policies, rows = redis_url(sitting), application.policies(), []
    work = "a cached lookup, `history` and `notify`"
    stores = [("Memory", "memory", 1), ("File", f"file:{sitting.folder / 'timed'}", 1)]
    for store, url, callers in [*stores, ("Redis, 1 caller", redis, 1), ("Redis, 64 callers", redis, 64)]:
        named = [f"{name}={policy}" for name, policy in policies.items()]
        lines = output_of([*program("usage"), url, callers, *named]).splitlines()
        time_of = {name: float(figure) / 1000 for name, figure in map(str.split, lines)}
        rows.append(Row(f"{store}: {work}", "µs", time_of["all"], "none of them", time_of["plain"]))
    contenders = {}
    for name, attribute in [("plain", "user"), ("all", "header.x-api-key")]:
        server, _ = _serve(sitting, f"file:{sitting.folder / name}", policies[name])
        connection = http.client.HTTPConnection("127.0.0.1", server.port)
        if not all(_check(connection, {attribute: customer}) for customer in CUSTOMERS):
            raise server.error("a customer was refused")
        contenders[name] = cpu_per_request(sitting, server, [post("/v1/check", {attribute: it}) for it in CUSTOMERS])
    cpu = sitting.compare(contenders)
    served = f"`/v1/check` on a file, server CPU: {work}"
    return [*rows, Row(served, "µs", cpu["all"], "none of them", cpu["plain"])]


def _own_megabytes(pid: int) -> float:
    """The pages of a mapped file are left out. A process that has ended has none."""
    _, _, rest = Path(f"/proc/{pid}/status").read_text().partition("RssAnon:")
    return int(rest.split()[0]) / 1000 if rest else 0


def _export(sitting: Sitting, store: str, url: str) -> list[Row]:
    clients = 10_000 if sitting.short else 1_000_000
    policy = _policy(f"store: '{url}',", f"name: api, {ROOMY}, history: true")
    output_of([*program("fill"), sitting.file("policy.yaml", policy), "requests", clients])
    (server, admin), listing = _serve(sitting, url, policy), sitting.file("usage.csv", "")
    connection = http.client.HTTPConnection("127.0.0.1", server.port)
    _check(connection, {"user": FILLED_CLIENT})
    before, grown, held, longest, started = _own_megabytes(server.pid), 0.0, 0.0, 0.0, time.monotonic()
    command = [
        "taskset",
        "-c",
        str(LOAD_CORE),
        str(PLAIN.program("weirgate")),
        "usage",
        "api",
        "--csv",
        "--admin",
        admin,
    ]
    with listing.open("wb") as output, subprocess.Popen(command, stdout=output) as export:
        while export.poll() is None:
            asked = time.monotonic()
            _check(connection, {"user": FILLED_CLIENT})
            longest = max(longest, time.monotonic() - asked)
            grown, held = max(grown, _own_megabytes(server.pid) - before), max(held, _own_megabytes(export.pid))
    seconds = time.monotonic() - started
    with listing.open() as lines:
        if export.returncode or sum(1 for _ in lines) != clients + 1:
            raise BenchError(f"the export did not list {clients} clients")
    server.stop()
    work = f"{store}, exporting {clients:,} clients"
    return [
        Row(f"{work}: the longest decision", "ms", longest * 1000),
        Row(f"{work}: the server's memory grows by", "MB", grown),
        Row(f"{work}: the command's memory", "MB", held),
        Row(f"{work}: time", "s", seconds),
    ]


def _call_until(stop: threading.Event, nodes: list[Server]) -> tuple[Counter[str], int]:
    """What each customer was seen to be admitted, and how many requests were cut off on their way."""
    admitted: Counter[str] = Counter()
    connections: dict[int, http.client.HTTPConnection] = {}
    cut_off = 0
    while not stop.is_set():
        # Skewed, so that some customers cross a threshold throughout the run, however fast the machine is.
        port, customer = random.choice(nodes).port, CUSTOMERS[int(len(CUSTOMERS) ** random.random()) - 1]
        connection = connections.setdefault(port, http.client.HTTPConnection("127.0.0.1", port, timeout=10))
        try:
            admitted[customer] += _check(connection, {"user": customer})
        except (OSError, http.client.HTTPException) as error:
            cut_off += not isinstance(error, ConnectionRefusedError)
            connection.close()
    return admitted, cut_off


def _fleet(sitting: Sitting, application: Application) -> list[Row]:
    redis, stop = redis_url(sitting), threading.Event()
    policy = _policy("", f"name: api, limit: {FLEET_QUOTA}/month, degrade: unlimited, {application.metered()}")
    servers, admins = zip(*(_serve(sitting, redis, policy) for _ in range(3)), strict=True)
    nodes = list(servers)
    with ThreadPoolExecutor(CALLERS) as pool:
        callers = [pool.submit(_call_until, stop, nodes) for _ in range(CALLERS)]
        try:
            time.sleep(1.5)
            nodes.pop().stop()
            time.sleep(1)
            os.kill(nodes[1].pid, signal.SIGTERM)
            nodes[1], _ = _serve(sitting, redis, policy)
            time.sleep(1.5)
        finally:
            stop.set()
    results = [caller.result() for caller in callers]
    admitted, cut_off = sum((seen for seen, _ in results), Counter[str]()), sum(count for _, count in results)
    listing = output_of([PLAIN.program("weirgate"), "usage", "api", "--csv", "--admin", admins[0]])
    used = Counter({row["client"]: int(row["used"]) for row in csv.DictReader(io.StringIO(listing))})
    due = {(name, share) for name, count in used.items() for share in (80, 100) if count * 100 >= FLEET_QUOTA * share}
    deadline = time.monotonic() + 30
    while due - application.events and time.monotonic() < deadline:
        time.sleep(0.1)
    work = f"3 nodes, one killed and one restarted, {admitted.total():,} admitted"
    return [
        Row(f"{work}: missing from the export", "", (admitted - used).total()),
        Row(f"{work}: only in the export", "", (used - admitted).total(), "in flight", cut_off),
        Row(f"{work}: of {len(due)} thresholds, missed", "", len(due - application.events)),
    ]


def measure(sitting: Sitting) -> Iterator[Row]:
    with Application() as application:
        with sitting.part("decisions"):
            yield from _decisions(sitting, application)
        with sitting.part("exports"):
            yield from _export(sitting, "File", f"file:{sitting.folder / 'exported'}")
            yield from _export(sitting, "Redis", redis_url(sitting))
        with sitting.part("fleet"):
            yield from _fleet(sitting, application)
        application.shutdown()
