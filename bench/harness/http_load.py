"""HTTP/1.1 load from wrk, which a suite installs with `need_apt("wrk", "wrk")`."""

import contextlib
import http.client
import json
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from harness.process import Server, interrupted_after
from harness.sitting import Sitting

_SCRIPT = Path(__file__).with_name("http_load.lua")
ROUND_SECONDS = 0.4
# wrk looks for a signal only this often.
_TICK_SECONDS = 0.1


@dataclass(frozen=True)
class Load:
    requests: int
    """Those answered, without the settlements."""
    refused: int
    """Answers with a status of 400 or more."""
    broken: int
    """Socket errors and timeouts."""
    settled: int


def request(method: str, target: str, headers: Mapping[str, str], body: str = "") -> str:
    fields = "".join(f"{name}: {value}\r\n" for name, value in {"Host": "127.0.0.1", **headers}.items())
    return f"{method} {target} HTTP/1.1\r\n{fields}\r\n{body}"


def get(target: str, headers: Mapping[str, str] | None = None) -> str:
    return request("GET", target, headers or {})


def post(target: str, value: object, headers: Mapping[str, str] | None = None) -> str:
    body = json.dumps(value, separators=(",", ":"))
    framing = {"Content-Type": "application/json", "Content-Length": str(len(body))}
    return request("POST", target, {**(headers or {}), **framing}, body)


def rate_limit_headers(server: Server, method: str, target: str, body: str | None = None) -> dict[str, str]:
    """Those of the server's answer to one request."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)) as connection:
        connection.request(method, target, body, {"X-User": "probe"})
        headers = connection.getresponse().getheaders()
    return {name: value for name, value in headers if "ratelimit" in f"{name}{value}".lower().replace("-", "")}


def http_load(
    sitting: Sitting,
    server: Server,
    requests: Iterable[str],
    seconds: float = ROUND_SECONDS,
    connections: int = 64,
    settlement: Mapping[str, int] | None = None,
) -> Callable[[], Load]:
    """A function that sends `requests` in a cycle for `seconds`, over keep-alive connections.

    With a `settlement`, it posts that to `/v1/settle` with each ticket that it is given.
    """
    listing = sitting.file("requests", "".join(f"{request}\0" for request in requests))
    url, ending = f"http://127.0.0.1:{server.port}", [] if settlement is None else [json.dumps(settlement)]
    # wrk's own limit is in whole seconds, so it only ends a run that the signal does not.
    options = ["-t1", f"-c{connections}", f"-d{math.ceil(seconds) + 10}s", "--timeout", "10s", "-s", str(_SCRIPT)]
    command = ["wrk", *options, url, "--", str(listing), str(connections), *ending]
    return lambda: Load(*map(int, interrupted_after(command, seconds - _TICK_SECONDS / 2).splitlines()[-1].split()))


def cpu_per_request(
    sitting: Sitting,
    server: Server,
    requests: Iterable[str],
    seconds: float = ROUND_SECONDS,
    connections: int = 64,
    settlement: Mapping[str, int] | None = None,
    must_admit: bool = True,
) -> Callable[[], float]:
    """A contender for `Sitting.compare`: the server's CPU microseconds for each request, with its settlement."""
    send = http_load(sitting, server, requests, seconds, connections, settlement)

    def answered() -> int:
        load = send()
        if load.broken or (must_admit and load.refused) or (settlement is not None and not load.settled):
            raise server.error(f"not every request went as it should: {load}")
        return load.requests

    return lambda: server.cpu_for_each(answered)
