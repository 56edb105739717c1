"""Pinned processes, and the CPU time that they use."""

import contextlib
import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from harness.tools import BenchError

Command = Sequence[str | int | Path]

_CORES = sorted(os.sched_getaffinity(0))
SERVER_CORE = _CORES[0]
LOAD_CORE = _CORES[1 % len(_CORES)]
_START_SECONDS = 60


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _pinned(command: Command, cores: Iterable[int]) -> list[str]:
    return ["taskset", "-c", ",".join(map(str, cores)), *map(str, command)]


def _environment(extra: Mapping[str, str] | None) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith("WEIRGATE_")} | dict(extra or {})


def output_of(
    command: Command, cores: Iterable[int] = (LOAD_CORE,), env: Mapping[str, str] | None = None, timeout: float = 120
) -> str:
    """Runs a program to its end on the given cores, and returns its standard output."""
    try:
        done = subprocess.run(
            _pinned(command, cores), env=_environment(env), capture_output=True, text=True, timeout=timeout
        )
    except subprocess.TimeoutExpired as error:
        raise BenchError(f"{command[0]} ran for more than {timeout} s") from error
    if done.returncode:
        raise BenchError(f"{command[0]} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


class Server:
    """A server on a loopback port, in a process group of its own so that its workers count and end with it."""

    def __init__(self, command: Command, port: int, core: int, log: Path, env: Mapping[str, str] | None) -> None:
        self.port = port
        self.log = log
        with log.open("wb") as output:
            self._child = subprocess.Popen(
                _pinned(command, [core]),
                env=_environment(env),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=0,
            )
        self.pid = self._child.pid

    def wait_until_listening(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while self._child.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.02)
        raise BenchError(f"{self._child.args!r} did not open port {self.port}:\n{self.log.read_text()}")

    def cpu_seconds(self) -> float:
        """User and system time so far, of every process in the group."""
        ticks = 0
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):
                # The fields of proc(5), counted from the one after the program's name.
                fields = stat.read_text().rpartition(")")[2].split()
                group, user, system = int(fields[2]), int(fields[11]), int(fields[12])
                if group == self.pid:
                    ticks += user + system
        return ticks / os.sysconf("SC_CLK_TCK")

    def stop(self) -> None:
        if self._child.returncode is None:
            os.killpg(self.pid, signal.SIGKILL)
            self._child.wait()
