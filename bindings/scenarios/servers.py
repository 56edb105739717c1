"""Starts applications and Redis on loopback, and talks to them."""

import contextlib
import http.client
import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
PATIENCE_SECONDS = 120


class StoppedError(Exception):
    """A server ended before it opened its port. The message is its output."""


@dataclass
class Response:
    status: int
    headers: dict[str, str]
    body: bytes


def send(port: int, request: str, headers: Mapping[str, str], body: str | None = None, source: str = "") -> Response:
    """Sends a request such as "GET /path" on a new connection, from the address `source` if that is given."""
    method, target = request.split()
    connection = http.client.HTTPConnection("127.0.0.1", port, PATIENCE_SECONDS, (source, 0) if source else None)
    with contextlib.closing(connection):
        connection.request(method, target, body, headers=dict(headers))
        response = connection.getresponse()
        fields = {name.lower(): response.getheader(name, "") for name in response.headers}
        return Response(response.status, fields, response.read())


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def server(command: list[str], port: int, settings: Mapping[str, str], cwd: Path | None = None) -> Iterator[int]:
    """Runs a server, by default in an empty folder. Its output is printed only if something fails."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("WEIRGATE_", "STORE"))}
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
        env = {**inherited, "STATE_DIRECTORY": folder, **settings}
        child = subprocess.Popen(command, cwd=cwd or folder, env=env, stdout=log, stderr=log, process_group=0)
        try:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while not listens(port):
                if child.poll() is not None:
                    log.seek(0)
                    raise StoppedError(log.read().decode(errors="replace"))
                if time.monotonic() > deadline:
                    raise AssertionError(f"{command[0]} did not open port {port}")
                time.sleep(0.05)
            yield port
        except StoppedError:
            raise
        except Exception:
            log.seek(0)
            print(f"--- {command[0]}\n{log.read()[-4000:].decode(errors='replace')}")
            raise
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()


def application(
    name: str, store: str | None = None, workers: int = 1, cwd: Path | None = None, **variables: str
) -> contextlib.AbstractContextManager[int]:
    """Starts `BINDING` or `BINDING:ADAPTER`."""
    binding, _, adapter = name.partition(":")
    port = free_port()
    settings = {"PORT": str(port), "WORKERS": str(workers), "POLICY": str(HERE / "policy.yaml")}
    settings |= {"APPLICATION": "scenarios", "ADAPTER": adapter, **variables}
    if store:
        settings["STORE"] = store
    return server([str(HERE.parent / binding / "scenario-app/start")], port, settings, cwd)


@contextlib.contextmanager
def redis() -> Iterator[str]:
    port = free_port()
    with server(["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""], port, {}):
        yield f"redis://127.0.0.1:{port}"
