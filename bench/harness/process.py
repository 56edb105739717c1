"""Pinned processes, and the CPU time that they use."""

import contextlib
import ctypes
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from harness.tools import BenchError

Command = Sequence[str | int | Path]

_CORES = sorted(os.sched_getaffinity(0))
SERVER_CORE = _CORES[0]
LOAD_CORE = _CORES[1 % len(_CORES)]
_START_SECONDS = 60
_LIBC = ctypes.CDLL(None)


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


def interrupted_after(command: Command, seconds: float) -> str:
    """Runs a load that prints "ready", sends it SIGINT `seconds` after that, and returns the rest of its output."""
    with subprocess.Popen(_pinned(command, [LOAD_CORE]), stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout
        if "ready\n" not in child.stdout:
            raise BenchError(f"{command[0]} got no answers")
        time.sleep(seconds)
        child.send_signal(signal.SIGINT)
        output: str = child.stdout.read()
    if child.returncode:
        raise BenchError(f"{command[0]} exited with {child.returncode}:\n{output}")
    return output


def _cpu_seconds(pid: int) -> float:
    """By the process's own clock. The ticks in /proc are 10 ms long, which is too coarse for a short round."""
    clock = ctypes.c_int()
    return 0 if _LIBC.clock_getcpuclockid(pid, ctypes.byref(clock)) else time.clock_gettime(clock.value)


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
        seconds = 0.0
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with contextlib.suppress(OSError):
                if os.getpgid(pid) == self.pid:
                    seconds += _cpu_seconds(pid)
        return seconds

    def cpu_for_each(self, send: Callable[[], int]) -> float:
        """The CPU microseconds for each of the requests that `send` makes and counts."""
        before = self.cpu_seconds()
        requests = send()
        if not requests:
            raise self.error("no request was answered")
        return (self.cpu_seconds() - before) * 1e6 / requests

    def error(self, message: str) -> BenchError:
        return BenchError(f"{message}\n{self.log.read_text()[-2000:]}")

    def stop(self) -> None:
        if self._child.returncode is None:
            os.killpg(self.pid, signal.SIGKILL)
            self._child.wait()
