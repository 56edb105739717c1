"""A pool of workers under someone else's limit.

Three processes of four workers each share a limiter through Redis, and call a mock that refuses any request which would
be one too many in the last second.
"""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import Row, Sitting, need_apt, output_of, program
from harness.redis import redis

NODES, WORKERS = 3, 4


def install() -> None:
    need_apt("redis-server", "redis-server")


class StrictServer(ThreadingHTTPServer):
    request_queue_size = NODES * WORKERS

    def __init__(self, rate: int) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.rate = rate
        self.admitted: list[float] = []
        self.refused = 0
        self._lock = threading.Lock()

    def admit(self) -> bool:
        with self._lock:
            now = time.monotonic()
            if len(self.admitted) >= self.rate and now - self.admitted[-self.rate] < 1:
                self.refused += 1
                return False
            self.admitted.append(now)
            return True


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: StrictServer

    def do_GET(self) -> None:
        self.send_response_only(200 if self.server.admit() else 429)
        self.send_header("content-length", "0")
        self.end_headers()


def _pool(redis_port: int, rate: int, seconds: int) -> list[Row]:
    with StrictServer(rate) as server, ThreadPoolExecutor(NODES + 1) as threads:
        threads.submit(server.serve_forever)
        url, store = f"http://127.0.0.1:{server.server_port}/", f"redis://127.0.0.1:{redis_port}"
        each = rate * seconds // (NODES * WORKERS)
        try:
            list(threads.map(output_of, [[*program("paced_pool"), url, store, f"{rate}/s", WORKERS, each]] * NODES))
        finally:
            server.shutdown()
    reached = (len(server.admitted) - 1) / (server.admitted[-1] - server.admitted[0])
    work = f"{NODES * WORKERS} workers on {NODES} nodes, `{rate}/s`"
    return [
        Row(f"{work}: refusals", "", server.refused),
        Row(f"{work}: share of the rate", "%", 100 * reached / rate),
    ]


def measure(sitting: Sitting) -> list[Row]:
    port = redis(sitting).port
    return [row for rate in (10, 500) for row in _pool(port, rate, seconds=4 if sitting.short else 8)]
