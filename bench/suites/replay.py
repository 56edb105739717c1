"""Replay of an access log.

A combined log of 10,000 addresses at 1,000 lines a second, from the page cache. Weirgate sorts and decides every line,
while awk only counts the lines of each address.
"""

import json
import random
import time
from collections.abc import Callable
from pathlib import Path

from harness import PLAIN, SERVER_CORE, BenchError, Build, Command, Row, Sitting, need_apt, output_of

ADDRESSES = 10_000
BROWSER = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/130.0.0.0 Safari/537.36"
COUNT_BY_ADDRESS = "{ lines[$1]++ } END { for (address in lines) total += lines[address]; print total }"
THREE_RULES = """
rules:
  - {name: api, limit: 100/minute}
  - {name: search, match: {path: /search}, limit: 20/minute}
  - {name: create, match: {method: POST, path: /items/**}, limit: 10/minute}
"""


def install() -> None:
    need_apt("mawk", "mawk")


def write_log(sitting: Sitting) -> tuple[Path, int]:
    """The log, and the number of its lines."""
    path, lines = sitting.file("access.log", ""), 100_000 if sitting.short else 1_000_000
    chance = random.Random(1)
    requests = ["GET /", "GET /search?q=lamp&page=2", "GET /items/8812", "POST /items/8812/reviews"]
    with path.open("w") as log:
        for second in range(lines // 1000):
            stamp = time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(1_800_000_000 + second))
            for request in chance.choices(requests, k=1000):
                client = int(ADDRESSES * chance.random() ** 3)
                log.write(
                    f'10.0.{client // 256}.{client % 256} - - [{stamp}] "{request} HTTP/1.1" 200 5120'
                    f' "https://shop.example/" "{BROWSER}"\n'
                )
    return path, lines


def speed(command: Command, log: Path, lines: int, lines_read: Callable[[str], int]) -> Callable[[], float]:
    """A contender: the lines that a program reads in a second."""

    def run() -> float:
        start = time.perf_counter()
        output = output_of([*command, log], cores=[SERVER_CORE])
        seconds = time.perf_counter() - start
        if lines_read(output) != lines:
            raise BenchError(f"{command[0]} did not read all {lines} lines: {output}")
        return lines / seconds

    return run


def replay_speed(build: Build, policy: Command, log: Path, lines: int) -> Callable[[], float]:
    command = [build.program("weirgate"), "replay", "--json", *policy]
    return speed(command, log, lines, lambda output: json.loads(output)["requests"])


def measure(sitting: Sitting) -> list[Row]:
    log, lines = write_log(sitting)
    contenders = {
        "one limit": replay_speed(PLAIN, ["--limit", "100/minute"], log, lines),
        "three rules": replay_speed(PLAIN, ["--policy", sitting.file("policy.yaml", THREE_RULES)], log, lines),
    }
    speeds = sitting.compare(contenders | {"awk": speed(["mawk", COUNT_BY_ADDRESS], log, lines, int)})
    work, peer = "`replay` of a combined log", "`mawk` counting by address"
    return [Row(f"{work}, {name}", "lines/s", speeds[name], peer, speeds["awk"]) for name in contenders]
