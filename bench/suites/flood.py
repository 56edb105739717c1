"""An upstream that slows under a flood.

The upstream has four workers that take 20 ms each, so it answers 200 requests a second and queues the rest. One client
floods it over 128 connections, while a light one sends ten requests a second. The run is printed second by second.
"""

import asyncio
import contextlib
import statistics
import sys
import time
from dataclasses import dataclass, field
from functools import partial

from harness import Row, Sitting

FIXED = "rules: [{key: header.x-user, limit: 400/s}]"
ADAPTIVE = """
load_source: {latency: 200ms}
rules: [{key: header.x-user, limit: 400/s, load: {25%: 0.4x, 75%: 0.2x}}]
"""
WORKERS = 4
WORK_SECONDS = 0.02
CONNECTIONS = 128
CALM_SECONDS = 2
LIGHT_PAUSE_SECONDS = 0.1
FLOOD_PAUSE_SECONDS = 0.1


@dataclass(frozen=True)
class Answer:
    second: float
    """When it was asked for, counted from the start of the flood."""
    milliseconds: float
    served: bool
    limit: int


@dataclass
class Run:
    port: int
    flood_start: float
    light: list[Answer] = field(default_factory=list)
    flood: list[Answer] = field(default_factory=list)

    async def ask(self, user: str) -> Answer:
        """On a new connection, so that a slow answer delays no other request."""
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        with contextlib.closing(writer):
            return await self.exchange(reader, writer, user)

    async def exchange(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, user: str) -> Answer:
        start = time.monotonic()
        writer.write(f"GET / HTTP/1.1\r\nHost: 127.0.0.1\r\nX-User: {user}\r\n\r\n".encode())
        status, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().lower().strip().split("\r\n")
        headers = dict(line.split(": ", 1) for line in lines)
        await reader.readexactly(int(headers["content-length"]))
        elapsed = (time.monotonic() - start) * 1e3
        return Answer(start - self.flood_start, elapsed, " 200 " in status, int(headers["x-ratelimit-limit"]))

    async def send_lightly(self, end: float) -> None:
        asked = []
        while time.monotonic() < end:
            asked.append(asyncio.create_task(self.ask("light")))
            await asyncio.sleep(LIGHT_PAUSE_SECONDS)
        self.light = await asyncio.gather(*asked)

    async def send_flood(self, end: float) -> None:
        await asyncio.sleep(self.flood_start - time.monotonic())
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        with contextlib.closing(writer):
            while time.monotonic() < end:
                self.flood.append(await self.exchange(reader, writer, "flood"))
                if not self.flood[-1].served:
                    await asyncio.sleep(FLOOD_PAUSE_SECONDS)

    def latencies(self, start: float = 0, end: float = float("inf")) -> list[float]:
        return [answer.milliseconds for answer in self.light if start <= answer.second < end]

    def show(self, seconds: int) -> None:
        print("  second  limit  light client, ms  flood served  flood refused", file=sys.stderr)
        for second in range(-CALM_SECONDS, seconds):
            light = [answer for answer in self.light if answer.second // 1 == second]
            served = [answer.served for answer in self.flood if answer.second // 1 == second]
            if light:
                latency = statistics.median(answer.milliseconds for answer in light)
                counts = f"{served.count(True):14}{served.count(False):15}"
                print(f"  {second:6}{light[-1].limit:7}{latency:18.0f}{counts}", file=sys.stderr)


async def _serve(workers: asyncio.Semaphore, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, asyncio.CancelledError, OSError):
        while await reader.readuntil(b"\r\n\r\n"):
            async with workers:
                await asyncio.sleep(WORK_SECONDS)
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")


async def _run(sitting: Sitting, policy: str, seconds: int) -> Run:
    upstream = await asyncio.start_server(partial(_serve, asyncio.Semaphore(WORKERS)), "127.0.0.1", 0, backlog=1024)
    url = f"http://127.0.0.1:{upstream.sockets[0].getsockname()[1]}"
    proxy = sitting.weirgate("proxy", "--upstream", url, "--policy", sitting.file("policy.yaml", policy))
    run = Run(proxy.port, time.monotonic() + CALM_SECONDS)
    end = run.flood_start + seconds
    try:
        async with upstream, asyncio.timeout(CALM_SECONDS + seconds + 20):
            with contextlib.ExitStack() as stack:
                stack.callback(proxy.stop)
                await asyncio.gather(run.send_lightly(end), *(run.send_flood(end) for _ in range(CONNECTIONS)))
    except (OSError, asyncio.IncompleteReadError) as error:
        raise proxy.error(f"the run broke off: {error!r}") from error
    return run


def measure(sitting: Sitting) -> list[Row]:
    seconds = 10 if sitting.short else 30
    fixed, adaptive = asyncio.run(_run(sitting, FIXED, 5)), asyncio.run(_run(sitting, ADAPTIVE, seconds))
    adaptive.show(seconds)
    median, peer = statistics.median, "the same limit without `load`"
    calm, flooded = median(adaptive.latencies(-CALM_SECONDS, 0)), adaptive.latencies()
    slow = sum(latency > 100 for latency in flooded) / len(flooded) * 100
    served = sum(answer.served for answer in adaptive.light) / len(adaptive.light) * 100
    return [
        Row("Light client's median latency in the flood", "ms", median(flooded), peer, median(fixed.latencies())),
        Row("The same", "ms", median(flooded), "before the flood", calm),
        Row("Its requests that took over 100 ms", "%", slow),
        Row("Its requests that were served", "%", served),
    ]
