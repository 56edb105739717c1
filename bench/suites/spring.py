"""The Spring Boot starter.

Keep-alive connections send requests as 10,000 users to a controller on Tomcat, and all are admitted. Weirgate has its
defaults: a file that workers share, and six headers. The Bucket4j starter has no default store; it gets Caffeine, in
one process's memory, and sends one header. To send only that one, Weirgate has `headers: none` and a filter adds it.
Weirgate's jar is profile-guided, as it is shipped. With `--short` the JVM is still warming up.
"""

import copy
from collections.abc import Callable, Sequence

from harness import (
    GUIDED,
    LOAD_CORE,
    SERVER_CORE,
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
from harness.http_load import rate_limit_headers

BUILDS = [GUIDED]
PEER = "Bucket4j starter"
CONNECTIONS = 8
# The least for a JVM, whose applications take turns of a second or more.
WARM_UP_SECONDS, WARM_UP_ROUNDS = 14, 5


def install() -> None:
    need_apt("wrk", "wrk")
    packages.install_java()


def pin(server: Server, *cores: int) -> None:
    output_of(["taskset", "--all-tasks", "--cpu-list", "--pid", ",".join(map(str, cores)), server.pid])


def warm_applications(
    sitting: Sitting, build: Build, profiles: Sequence[str], stack: str = "mvc"
) -> dict[str, Callable[[], float]]:
    """A contender for each of these profiles of bench/java, in one JVM. `stack` is a further profile for all."""
    ports = {profile: free_port() for profile in profiles}
    command = [*packages.spring(sitting, build), *(f"{name},{stack}={port}" for name, port in ports.items())]
    jvm = sitting.server(command, ports[profiles[-1]], env={"STATE_DIRECTORY": str(sitting.folder)})
    servers = {profile: copy.copy(jvm) for profile in profiles}
    for profile, server in servers.items():
        server.port = ports[profile]
        if bool(rate_limit_headers(server, "GET", "/")) == (profile == "bare"):
            raise jvm.error(f"the headers of the profile {profile} are not those of its limiter")

    # On one core with the load, the compiler would take minutes to finish.
    requests = [get("/", {"X-User": f"user-{number}"}) for number in range(10_000)]
    pin(jvm, SERVER_CORE, LOAD_CORE)
    seconds = max(1, WARM_UP_SECONDS / WARM_UP_ROUNDS / len(servers))
    for server in [*servers.values()] * (1 if sitting.short else WARM_UP_ROUNDS):
        http_load(sitting, server, requests, seconds, connections=1)()
    pin(jvm, SERVER_CORE)
    return {name: cpu_per_request(sitting, it, requests, connections=CONNECTIONS) for name, it in servers.items()}


def added_cpu(sitting: Sitting, stack: str, *more: str) -> tuple[float, dict[str, float]]:
    """A bare request's CPU, and what each profile adds to it."""
    profiles = ["bare", "file", "one-header", *more, "bucket4j"]
    cpu = sitting.compare(warm_applications(sitting, GUIDED, profiles, stack), rounds=9)
    return cpu["bare"], {name: figure - cpu["bare"] for name, figure in cpu.items()}


def measure(sitting: Sitting) -> list[Row]:
    bare, added = added_cpu(sitting, "mvc", "memory")
    return [
        Row("A Spring Boot request with no limiter, server CPU", "µs", bare),
        Row("CPU added to it", "µs", added["file"], PEER, added["bucket4j"]),
        Row("CPU added to it, one header", "µs", added["one-header"], PEER, added["bucket4j"]),
        Row("CPU added to it, `store: memory`", "µs", added["memory"], PEER, added["bucket4j"]),
    ]
