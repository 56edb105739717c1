"""HTTP/1.1 load from wrk, which a suite installs with `need_apt("wrk", "wrk")`."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from harness.process import Server, output_of
from harness.sitting import Sitting
from harness.tools import BenchError

_SCRIPT = Path(__file__).with_name("http_load.lua")


@dataclass(frozen=True)
class Load:
    requests: int
    refused: int
    """Answers with a status of 400 or more."""
    broken: int
    """Socket errors and timeouts."""
    p99_us: int


def _request(method: str, target: str, headers: Mapping[str, str], body: str = "") -> str:
    fields = "".join(f"{name}: {value}\r\n" for name, value in {"Host": "127.0.0.1", **headers}.items())
    return f"{method} {target} HTTP/1.1\r\n{fields}\r\n{body}"


def get(target: str, headers: Mapping[str, str] | None = None) -> str:
    return _request("GET", target, headers or {})


def post(target: str, value: object) -> str:
    body = json.dumps(value, separators=(",", ":"))
    return _request("POST", target, {"Content-Type": "application/json", "Content-Length": str(len(body))}, body)


def http_load(
    sitting: Sitting, server: Server, requests: Iterable[str], seconds: int = 1, connections: int = 64
) -> Callable[[], Load]:
    """A function that sends `requests` in a cycle for `seconds`, over keep-alive connections."""
    listing = sitting.file("requests", "".join(f"{request}\0" for request in requests))
    url = f"http://127.0.0.1:{server.port}"
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "-s", str(_SCRIPT), url, "--", str(listing)]
    return lambda: Load(*map(int, output_of(command).splitlines()[-1].split()))


def cpu_per_request(
    sitting: Sitting, server: Server, requests: Iterable[str], seconds: int = 1, connections: int = 64
) -> Callable[[], float]:
    """A contender for `Sitting.compare`: the server's CPU microseconds for each request. All must be admitted."""
    send = http_load(sitting, server, requests, seconds, connections)

    def one_round() -> float:
        before = server.cpu_seconds()
        load = send()
        if load.refused or load.broken or not load.requests:
            raise BenchError(f"not every request was admitted: {load}\n{server.log.read_text()[-2000:]}")
        return (server.cpu_seconds() - before) * 1e6 / load.requests

    return one_round
