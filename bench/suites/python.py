"""Python and Django.

Requests from 10,000 addresses go through Django's WSGI handler in one process, and all are admitted. Each package has
its default store: for Weirgate a file that workers share, for django-ratelimit one process's memory. Weirgate also
writes six headers, and django-ratelimit none; the gunicorn rows include what the server spends on sending them.
Weirgate's package is profile-guided, as it is shipped.
"""

import json
import statistics
from collections.abc import Sequence

from harness import (
    GUIDED,
    Build,
    Row,
    Server,
    Sitting,
    cpu_per_request,
    free_port,
    get,
    http_load,
    need_apt,
    output_of,
    packages,
)

BUILDS = [GUIDED]
PEER = "django-ratelimit"


def install() -> None:
    need_apt("wrk", "wrk")
    packages.install_python()


def measure(sitting: Sitting) -> list[Row]:
    return [*through_the_handler(sitting), *through_gunicorn(sitting), plain_check(sitting)]


def added_cpu(
    sitting: Sitting, module: str, build: Build = GUIDED, passes: int = 2, names: Sequence[str] = ()
) -> tuple[float, dict[str, float]]:
    """The microseconds of the module's bare request, and what each of its other requests adds to that."""
    command = [*packages.python(sitting, build, module), 1 if sitting.short else passes, *names]
    times = json.loads(output_of(command, env={"STATE_DIRECTORY": str(sitting.folder)}))
    return statistics.median(times["bare"]), {
        name: statistics.median(figure - bare for figure, bare in zip(figures, times["bare"], strict=True))
        for name, figures in times.items()
    }


def through_the_handler(sitting: Sitting) -> list[Row]:
    bare, added = added_cpu(sitting, "django_site")
    return [
        Row("A Django request with no limiter, CPU", "µs", bare),
        Row("CPU added to it", "µs", added["file"], PEER, added["peer"]),
        Row('CPU added to it, `store="memory"`', "µs", added["memory"], PEER, added["peer"]),
    ]


def gunicorn(sitting: Sitting, workers: int) -> Server:
    port = free_port()
    options = ["--bind", f"127.0.0.1:{port}", "--workers", str(workers), "--preload", "--no-control-socket"]
    command = [*packages.python(sitting, GUIDED, "gunicorn"), *options, "django_site:application"]
    return sitting.server(command, port, env={"STATE_DIRECTORY": str(sitting.folder)})


def through_gunicorn(sitting: Sitting) -> list[Row]:
    server = gunicorn(sitting, workers=1)
    views = {
        name: cpu_per_request(sitting, server, [get(f"/{name}")], connections=4) for name in ("bare", "file", "peer")
    }
    cpu = sitting.compare(views, rounds=11)

    server = gunicorn(sitting, workers=4)
    http_load(sitting, server, [get("/bare")], seconds=1, connections=16)()
    load = http_load(sitting, server, [get("/hundred")], seconds=1, connections=16)()
    return [
        Row("A request to gunicorn with no limiter, server CPU", "µs", cpu["bare"]),
        Row("CPU added to it, headers sent", "µs", cpu["file"] - cpu["bare"], PEER, cpu["peer"] - cpu["bare"]),
        Row("4 gunicorn workers: admitted", "", load.requests - load.refused, "the limit", 100),
    ]


def plain_check(sitting: Sitting) -> Row:
    times = json.loads(output_of([*packages.python(sitting, GUIDED, "plain_check"), 5 if sitting.short else 15]))
    ours, theirs = (1 / statistics.median(times[name]) for name in ("ours", "peer"))
    return Row("Plain checks in memory", "million/s", ours, "`limits`, fixed window", theirs)
