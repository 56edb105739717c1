"""Bandwidth classes through the proxy.

Three classes share 100 MB/s, each with four endless transfers over loopback. Bytes are counted where they arrive, after
the buckets' first bursts have passed.
"""

import contextlib
import re
import socket
import socketserver
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from harness import Row, Sitting

POLICY = """
rules:
  - key: global
    cost: {cost}
    limit: 100 MB/s
    classes:
      - {{name: gold, match: {{path: /gold}}, limit: 60 MB/s, ceiling: 100 MB/s}}
      - {{name: silver, match: {{path: /silver}}, limit: 30 MB/s, ceiling: 100 MB/s}}
      - {{name: free, limit: 10 MB/s, ceiling: 40 MB/s}}
"""
GUARANTEES = {"gold": 60, "silver": 30, "free": 10}
FREE_CEILING = 40
STREAMS = 4
WARM_UP_SECONDS = 3
BLOCK = bytes(1 << 18)
ENDLESS = f"Content-Length: {1 << 50}\r\n\r\n"


class Tally:
    """The bytes that have arrived, by class."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._bytes = dict.fromkeys(GUARANTEES, 0)

    def drain(self, peer: socket.socket, name: str) -> None:
        buffer = bytearray(len(BLOCK))
        while count := peer.recv_into(buffer):
            with self._lock:
                self._bytes[name] += count

    def speeds(self, seconds: float) -> dict[str, float]:
        """In MB/s, over the next `seconds`."""
        start, before = time.monotonic(), dict(self._bytes)
        time.sleep(seconds)
        elapsed, after = time.monotonic() - start, dict(self._bytes)
        return {name: (after[name] - before[name]) / elapsed / 1e6 for name in after}


def _pour(peer: socket.socket) -> None:
    while True:
        peer.sendall(BLOCK)


def _until_closed(transfer: Callable[..., None], *arguments: object) -> None:
    with contextlib.suppress(OSError):
        transfer(*arguments)


def _upstream(tally: Tally) -> socketserver.ThreadingTCPServer:
    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            method, target = self.request.recv(4096).split(maxsplit=2)[:2]
            if method == b"PUT":
                _until_closed(tally.drain, self.request, target[1:].decode())
            else:
                self.request.sendall(f"HTTP/1.1 200 OK\r\n{ENDLESS}".encode())
                _until_closed(_pour, self.request)

    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def _start_transfer(port: int, name: str, uploads: bool, tally: Tally) -> socket.socket:
    client = socket.create_connection(("127.0.0.1", port))
    method, end = ("PUT", ENDLESS) if uploads else ("GET", "\r\n")
    client.sendall(f"{method} /{name} HTTP/1.1\r\nHost: 127.0.0.1\r\n{end}".encode())
    work = (_pour, client) if uploads else (tally.drain, client, name)
    threading.Thread(target=_until_closed, args=work, daemon=True).start()
    return client


def _peak_megabytes(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / 1e6


def _run(sitting: Sitting, names: Iterable[str], uploads: bool) -> tuple[dict[str, float], float]:
    """Each class's speed, and the proxy's peak memory."""
    tally = Tally()
    policy = sitting.file("policy.yaml", POLICY.format(cost="request_bytes" if uploads else "response_bytes"))
    with contextlib.ExitStack() as stack:
        upstream = stack.enter_context(_upstream(tally))
        stack.callback(upstream.shutdown)
        url = f"http://127.0.0.1:{upstream.server_address[1]}"
        proxy = sitting.weirgate("proxy", "--upstream", url, "--policy", policy)
        for name in list(names) * STREAMS:
            stack.enter_context(_start_transfer(proxy.port, name, uploads, tally))
        stack.callback(proxy.stop)
        time.sleep(WARM_UP_SECONDS)
        speeds = tally.speeds(2 if sitting.short else 5)
        if not any(speeds.values()):
            raise proxy.error("no bytes arrived")
        return speeds, _peak_megabytes(proxy.pid)


def measure(sitting: Sitting) -> list[Row]:
    rows, peaks = [], []
    for work, uploads in [("Downloads", False), ("Uploads", True)]:
        speeds, peak = _run(sitting, GUARANTEES, uploads)
        rows += [Row(f"{work}, {name}", "MB/s", speeds[name], "guarantee", rate) for name, rate in GUARANTEES.items()]
        peaks.append(peak)
    speeds, _ = _run(sitting, ["free"], uploads=False)
    rows.append(Row("Downloads, free, while the others are idle", "MB/s", speeds["free"], "ceiling", FREE_CEILING))
    return [*rows, Row("The proxy's peak memory", "MB", max(peaks))]
