"""Real servers on loopback."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx

PATIENCE = 60
PROGRAMS = Path(sys.executable).parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def client_of(port):
    limits = httpx.Limits(max_keepalive_connections=0)
    return httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=PATIENCE, limits=limits, trust_env=False)


def gunicorn(port, *arguments):
    return ["-m", "gunicorn", "--no-control-socket", "--bind", f"127.0.0.1:{port}", *arguments]


def uvicorn(port, *arguments):
    return ["-m", "uvicorn", "--host", "127.0.0.1", "--port", str(port), *arguments]


@contextlib.contextmanager
def serving(command, port, folder, **env):
    child = subprocess.Popen(list(map(str, command)), cwd=folder, env={**os.environ, **env}, start_new_session=True)
    try:
        eventually(lambda: child.poll() is not None or listens(port))
        assert child.poll() is None, f"{command[0]} ended"
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()
