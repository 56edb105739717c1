"""One piece of work through any front door. Each door gives its microseconds for a request, with its settlement."""

import http.client
import json
import socket
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness import packages
from harness.builds import PLAIN, Build, program
from harness.http_load import ROUND_SECONDS, cpu_per_request, post, request
from harness.nginx import add_headers, nginx
from harness.process import LOAD_CORE, SERVER_CORE, Command, Server, output_of
from harness.report import rounded
from harness.sitting import Sitting
from harness.tools import need_apt

Attributes = Mapping[str, str]
Contender = Callable[[], float]

DOORS = ("Library", "Layer", "Node", "Python", "Java", "HTTP", "Batch", "gRPC", "Auth", "Proxy")
SEE_A_BODY = ("Layer", "Proxy")
SEE_A_HEAD = (*SEE_A_BODY, "Auth")
BATCH = 100
# As many as the callers in process make before they time any.
_FIRST_REQUESTS = 1_000


@dataclass(frozen=True)
class Work:
    name: str
    rules: Sequence[Mapping[str, object]]
    requests: Sequence[Attributes]
    """For a door that reads HTTP, any attribute that is not a part of a request comes in a trusted header."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    doors: Sequence[str] = DOORS
    settlement: Mapping[str, int] | None = None
    """With what each request ends, if it leaves a ticket."""
    must_admit: bool = True
    waits: bool = False
    """Whether callers `wait` for a turn in place of a `check`."""
    body: Callable[[Attributes], object] | None = None
    answer: str = "ok"
    """The body of the application's response."""
    proxy_flags: Sequence[str | Path] = ()
    warm_up_seconds: float = 0.1


def install() -> None:
    need_apt("wrk", "wrk")
    need_apt("nginx", "nginx-light")
    need_apt("redis-server", "redis-server")
    packages.install_node()
    packages.install_python()
    packages.install_java()


def attributes_file(sitting: Sitting, requests: Sequence[Attributes]) -> Path:
    lines = ("\t".join(word for pair in attributes.items() for word in pair) for attributes in requests)
    return sitting.file("requests", "\n".join(lines))


def grpc_calls(
    server: Server, requests: Path, seconds: float, *rate: int, settlement: str = "none", must_admit: bool = True
) -> tuple[int, float]:
    """The number of calls, and their p99 in milliseconds."""
    command = [*program("grpc_load"), server.port, str(seconds), requests, settlement, *rate]
    calls, refused, p99_us = map(int, output_of(command).split())
    if refused and must_admit:
        raise server.error(f"{refused} of {calls} calls were not admitted")
    return calls, p99_us / 1000


def _is_trusted(name: str) -> bool:
    return name not in ("ip", "method", "path") and "." not in name


class Doors:
    """The doors of one build, for one piece of work. `store` gives the store's settings for each door in turn."""

    def __init__(
        self,
        sitting: Sitting,
        work: Work,
        store: Callable[[], Mapping[str, object]],
        build: Build = PLAIN,
        seconds: float = ROUND_SECONDS,
    ) -> None:
        self._sitting, self._work, self._store, self._build, self._seconds = sitting, work, store, build, seconds

    def contender(self, door: str) -> Contender:
        """Starts the door's servers, if it has any, and warms them up."""
        sitting, build = self._sitting, self._build
        by_name: dict[str, Callable[[], Contender]] = {
            "Library": lambda: self._caller(program("door")),
            "Layer": self._layer,
            "Node": lambda: self._caller(packages.node(sitting, build, "door.mjs"), compiles=0.1),
            "Python": lambda: self._caller(packages.python(sitting, build, "door")),
            "Java": lambda: self._caller(packages.java_door(sitting, build), compiles=0.4),
            "HTTP": lambda: self._over_http(self._serve(), [post("/v1/check", it) for it in self._work.requests]),
            "Batch": self._batch,
            "gRPC": self._grpc,
            "Auth": self._forward_auth,
            "Proxy": self._proxy,
        }
        return by_name[door]()

    def cells(self) -> list[str]:
        """One round through each door that has the work."""
        cells = dict.fromkeys(DOORS, "")
        for door in self._work.doors:
            cells[door] = "failed"
            with self._sitting.part(f"{self._work.name}, {door}"):
                cells[door] = rounded(self.contender(door)())
        return list(cells.values())

    def policy(self, reads_http: bool = False) -> Path:
        # A slow store must show in the figure, and a broken one must not be answered for.
        settings = {"store_timeout": "5s", "on_store_failure": "deny", **self._store(), **self._work.settings}
        trusted = {name: f"x-{name}" for name in self._work.requests[0] if _is_trusted(name)}
        if reads_http:
            settings.setdefault("trusted_proxies", ["loopback"])
        if reads_http and trusted:
            settings["identity"] = {**settings.get("identity", {}), "headers": trusted}
        rules = [{"name": f"api{number or ''}", **rule} for number, rule in enumerate(self._work.rules)]
        return self._sitting.file("policy.yaml", json.dumps({**settings, "rules": rules}))

    def _in_process(self, command: Command, call: str, requests: Path, ending: Command, compiles: float) -> Contender:
        outcome = "admitted" if self._work.must_admit else "any"
        # A caller in process makes far more requests in a second than a server's load does.
        times = [round(1000 * seconds) for seconds in (self._work.warm_up_seconds + compiles, self._seconds / 2)]
        env = {"STATE_DIRECTORY": str(self._sitting.folder)}

        def one_round() -> float:
            arguments: Command = [call, self.policy(call == "layer"), requests, outcome, *times, *ending]
            return float(output_of([*command, *arguments], [SERVER_CORE], env))

        return one_round

    def _caller(self, command: Command, compiles: float = 0) -> Contender:
        """`compiles` is how many more seconds the language's compiler needs to warm up."""
        ending = [str(word) for pair in (self._work.settlement or {}).items() for word in pair]
        requests = attributes_file(self._sitting, self._work.requests)
        return self._in_process(command, "wait" if self._work.waits else "check", requests, ending, compiles)

    def _cost_headers(self) -> dict[str, str]:
        costs = (self._work.settlement or {}).items()
        return {f"Weirgate-Cost-{name}": str(cost) for name, cost in costs if name != "status"}

    @staticmethod
    def _headers(attributes: Attributes) -> dict[str, str]:
        headers = {"X-Forwarded-For": attributes.get("ip", "203.0.113.7")}
        for name, value in attributes.items():
            if name.startswith("header.") or _is_trusted(name):
                headers[name.removeprefix("header.") if "." in name else f"x-{name}"] = value
        return headers

    def _http_request(self, attributes: Attributes) -> str:
        path, headers = attributes.get("path", "/"), self._headers(attributes)
        if self._work.body:
            return post(path, self._work.body(attributes), headers)
        return request(attributes.get("method", "GET"), path, headers)

    def _layer(self) -> Contender:
        requests = self._sitting.file("requests", "".join(f"{self._http_request(it)}\0" for it in self._work.requests))
        headers = {"Content-Type": "application/json", **self._cost_headers()}
        fields = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        response = self._sitting.file("response", f"HTTP/1.1 200 OK\r\n{fields}\r\n{self._work.answer}")
        return self._in_process(program("door"), "layer", requests, [response], compiles=0)

    def _serve(self, reads_http: bool = False) -> Server:
        return self._sitting.weirgate("serve", "--policy", self.policy(reads_http), build=self._build)

    def _send_first(self, server: Server, requests: Sequence[str]) -> None:
        """Sends one request, or where there is a lookup, one for each client, since new keys have a budget."""
        count = _FIRST_REQUESTS if "lookup" in self._work.settings.get("identity", {}) else 1
        with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
            for text in requests[:count]:
                connection.sendall(text.encode())
                response = http.client.HTTPResponse(connection)
                response.begin()
                body = response.read()
                was_refused = response.status != http.client.OK or b'"allowed":false' in body
                if was_refused and self._work.must_admit:
                    raise server.error(f"the answer was {response.status}: {body[:500]!r}")

    def _over_http(self, server: Server, requests: list[str], connections: int = 64, settles: bool = True) -> Contender:
        self._send_first(server, requests)
        work, settlement = self._work, self._work.settlement if settles else None
        warm_up, timed = (
            cpu_per_request(self._sitting, server, requests, seconds, connections, settlement, work.must_admit)
            for seconds in (work.warm_up_seconds, self._seconds)
        )
        warm_up()
        return timed

    def _batch(self) -> Contender:
        server, requests = self._serve(), self._work.requests
        self._send_first(server, [post("/v1/check", it) for it in requests[:_FIRST_REQUESTS]])
        items = [requests[index % len(requests)] for index in range(max(len(requests), BATCH) // BATCH * BATCH)]
        batches = [post("/v1/batch", items[start : start + BATCH]) for start in range(0, len(items), BATCH)]
        # Tickets are settled one at a time, which takes as many connections as single checks do.
        each_batch = self._over_http(server, batches, connections=4 if self._work.settlement is None else 16)
        return lambda: each_batch() / BATCH

    def _grpc(self) -> Contender:
        work, server = self._work, self._serve()
        self._send_first(server, [post("/v1/check", it) for it in work.requests[:_FIRST_REQUESTS]])
        requests = attributes_file(self._sitting, work.requests)
        settlement = "none" if work.settlement is None else json.dumps(work.settlement)

        def send(seconds: float) -> int:
            return grpc_calls(server, requests, seconds, settlement=settlement, must_admit=work.must_admit)[0]

        send(work.warm_up_seconds)
        return lambda: server.cpu_for_each(lambda: send(self._seconds))

    def _forward_auth(self) -> Contender:
        def question(attributes: Attributes) -> str:
            method, path = attributes.get("method", "GET"), attributes.get("path", "/")
            forwarded = {"X-Forwarded-Method": method, "X-Forwarded-Uri": path, "X-Forwarded-Host": "a.test"}
            return request("GET", "/v1/forward-auth", self._headers(attributes) | forwarded)

        return self._over_http(self._serve(reads_http=True), [question(it) for it in self._work.requests])

    def _proxy(self) -> Contender:
        answer = f"default_type application/json; {add_headers(self._cost_headers())} return 200 '{self._work.answer}';"
        upstream = f"http://127.0.0.1:{nginx(self._sitting, answer, core=LOAD_CORE).port}"
        flags = ["--upstream", upstream, "--policy", self.policy(reads_http=True), *self._work.proxy_flags]
        proxy = self._sitting.weirgate("proxy", *flags, build=self._build)
        requests = [self._http_request(it) for it in self._work.requests]
        return self._over_http(proxy, requests, connections=16 if self._work.body else 64, settles=False)


def new_stores(sitting: Sitting, redis_url: str) -> dict[str, Callable[[], Mapping[str, object]]]:
    """For each kind of store, a function that gives the settings of an empty one."""
    return {
        "memory": lambda: {"store": "memory"},
        "file": lambda: {"store": f"file:{sitting.new_folder()}"},
        "Redis": lambda: {"store": redis_url, "namespace": sitting.new_folder().name},
    }
