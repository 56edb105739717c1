"""Beside release 0.1.0.

The policy is one token bucket for each user, which both versions have, and all are admitted. Both are plain builds, and
take turns. The store is memory unless the row names another. The doors and their loads are those of `doors`,
and the frameworks' are those of their own suites. Release 0.1.0 had no adapter for Fastify, NestJS, FastAPI or Flask.
A ratio above 1x means that this version is slower.
"""

from collections.abc import Callable, Iterator, Mapping

from harness import (
    LOAD_CORE,
    PLAIN,
    PREVIOUS,
    SERVER_CORE,
    Build,
    Command,
    Row,
    Sitting,
    doors,
    output_of,
    packages,
    program,
)
from harness.builds import unpack_previous_source
from harness.doors import SEE_A_HEAD, Contender, Doors, Work, new_stores
from harness.redis import redis_url
from suites import express, python, replay, spring
from suites.doors import AMPLE, skewed

BUILDS = [PLAIN, PREVIOUS]
Store = Callable[[], Mapping[str, object]]


def install() -> None:
    unpack_previous_source()
    doors.install()
    packages.install_java(PREVIOUS.source)


def _row(work: str, figures: Mapping[str, float]) -> Row:
    return Row(work, "µs", figures[PLAIN.name], PREVIOUS.name, figures[PREVIOUS.name])


def _in_rust(sitting: Sitting, door: str, store: Store) -> dict[str, float]:
    """Each version runs its own build of one program."""
    users = skewed()
    keys = sitting.file("keys", "\n".join(it["user"] for it in users))
    work = Work(door, [{**AMPLE, "key": "header.x-user" if door == "tower" else "user"}], users)

    def contender(command: Command) -> Contender:
        return lambda: float(output_of([*command, door, Doors(sitting, work, store).policy(), keys], [SERVER_CORE]))

    commands: dict[str, Command] = {PLAIN.name: program("plain_door"), PREVIOUS.name: [PREVIOUS.program("door")]}
    return sitting.compare({name: contender(command) for name, command in commands.items()})


def _through(sitting: Sitting, door: str, store: Store) -> dict[str, float]:
    # With `identity`, this version would also tell the application who was verified, which is a new feature.
    key = "header.x-user" if door in SEE_A_HEAD else "user"
    work = Work(door, [{**AMPLE, "key": key}], [{key: it["user"]} for it in skewed()], warm_up_seconds=0.2)
    contenders = {build.name: Doors(sitting, work, store, build).contender(door) for build in BUILDS}
    return sitting.compare(contenders, rounds=5 if door in ("Node", "Python", "Java") else 7)


def _express(sitting: Sitting) -> dict[str, float]:
    applications = {build.name: (build, ["weirgate", "default", "memory"]) for build in BUILDS}
    return express.added_cpu(sitting, "express.mjs", applications)[1]


def _django(sitting: Sitting) -> dict[str, float]:
    def contender(build: Build) -> Contender:
        return lambda: python.added_cpu(sitting, "django_site", build, passes=1, names=["bare", "memory"])[1]["memory"]

    return sitting.compare({build.name: contender(build) for build in BUILDS}, rounds=3)


def _spring(sitting: Sitting) -> dict[str, float]:
    """Each version has a JVM of its own, so each is set against the bare application in that JVM."""
    loads = {build.name: spring.warm_applications(sitting, build, ["bare", "memory"]) for build in BUILDS}

    def added(profiles: Mapping[str, Contender]) -> Contender:
        return lambda: profiles["memory"]() - profiles["bare"]()

    return sitting.compare({name: added(profiles) for name, profiles in loads.items()}, rounds=9)


def _replay(sitting: Sitting) -> dict[str, float]:
    log, lines = replay.write_log(sitting)
    speeds = {build.name: replay.replay_speed(build, ["--limit", "100/minute"], log, lines) for build in BUILDS}
    return {name: 1e6 / speed for name, speed in sitting.compare(speeds).items()}


def measure(sitting: Sitting) -> Iterator[Row]:
    memory, file, redis = new_stores(sitting, redis_url(sitting, LOAD_CORE)).values()
    cases: dict[str, Callable[[], dict[str, float]]] = {
        "The library": lambda: _in_rust(sitting, "library", memory),
        "The library, on file": lambda: _in_rust(sitting, "library", file),
        "The library, on Redis": lambda: _in_rust(sitting, "library", redis),
        "The tower layer": lambda: _in_rust(sitting, "tower", memory),
        "Node's `Limiter`": lambda: _through(sitting, "Node", memory),
        "Express, CPU added": lambda: _express(sitting),
        "Python's `Limiter`": lambda: _through(sitting, "Python", memory),
        "Django, CPU added": lambda: _django(sitting),
        "Java's `Limiter`": lambda: _through(sitting, "Java", memory),
        "Spring Boot, CPU added": lambda: _spring(sitting),
        "`/v1/check`, server CPU": lambda: _through(sitting, "HTTP", memory),
        "`/v1/check` on file, server CPU": lambda: _through(sitting, "HTTP", file),
        "`/v1/check` on Redis, server CPU": lambda: _through(sitting, "HTTP", redis),
        "`/v1/batch` of 100, server CPU for each decision": lambda: _through(sitting, "Batch", memory),
        "gRPC, server CPU": lambda: _through(sitting, "gRPC", memory),
        "Forward auth, server CPU": lambda: _through(sitting, "Auth", memory),
        "The proxy, CPU": lambda: _through(sitting, "Proxy", memory),
        "`replay`, for each line": lambda: _replay(sitting),
    }
    for work, figures in cases.items():
        with sitting.part(work):
            yield _row(work, figures())
