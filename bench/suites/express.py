"""Express middleware.

64 keep-alive connections send requests as 10,000 users to an Express 5 route, and all are admitted. Weirgate's package
is profile-guided, as it is shipped. Its default store is a file that workers share, and the peer's is one process's
memory. By default Weirgate sends six headers and express-rate-limit four. With the same headers, both send the
`X-RateLimit` fields and the IETF draft's.
"""

from collections.abc import Iterator, Mapping

from harness import GUIDED, Build, Row, Server, Sitting, cpu_per_request, free_port, get, http_load, need_apt, packages

BUILDS = [GUIDED]
# The arguments of each application in bench/node.
APPLICATIONS = {
    "memory": ["weirgate", "like", "memory"],
    "file": ["weirgate", "like"],
    "defaults": ["weirgate"],
    "peer": ["peer", "like"],
    "peer's defaults": ["peer"],
}


def install() -> None:
    need_apt("wrk", "wrk")
    packages.install_node()


def _start(sitting: Sitting, build: Build, script: str, arguments: list[str]) -> Server:
    port, env = free_port(), {"STATE_DIRECTORY": str(sitting.folder), "NODE_ENV": "production"}
    return sitting.server([*packages.node(sitting, build, script), port, *arguments], port, env=env)


def added_cpu(
    sitting: Sitting, script: str, applications: Mapping[str, tuple[Build, list[str]]]
) -> tuple[float, dict[str, float]]:
    """A bare request's CPU, and what each application adds to it."""
    requests = [get("/", {"X-User": f"user-{number}"}) for number in range(10_000)]
    contenders, (any_build, _) = {}, next(iter(applications.values()))
    for name, (build, arguments) in {"bare": (any_build, ["bare"]), **applications}.items():
        server = _start(sitting, build, script, arguments)
        http_load(sitting, server, requests, seconds=1 if sitting.short else 2)()
        contenders[name] = cpu_per_request(sitting, server, requests)
    cpu = sitting.compare(contenders, rounds=7)
    return cpu["bare"], {name: figure - cpu["bare"] for name, figure in cpu.items()}


def beside_peer(sitting: Sitting, framework: str, script: str, peer: str, like: str) -> list[Row]:
    """`like` is the peer's application that sends the same headers. If that is its default, the other is not run."""
    names = ["memory", "file", "defaults", like, "peer's defaults"]
    bare, added = added_cpu(sitting, script, {name: (GUIDED, APPLICATIONS[name]) for name in names})
    return [
        Row(f"{framework} with no limiter, server CPU for a request", "µs", bare),
        Row("CPU added to it, with the same headers, both in memory", "µs", added["memory"], peer, added[like]),
        Row("With the same headers, and each package's default store", "µs", added["file"], peer, added[like]),
        Row("With each package's default headers and store", "µs", added["defaults"], peer, added["peer's defaults"]),
    ]


def measure(sitting: Sitting) -> Iterator[Row]:
    yield from beside_peer(sitting, "Express", "express.mjs", "express-rate-limit", like="peer")
    load = http_load(sitting, _start(sitting, GUIDED, "cluster.mjs", []), [get("/")], seconds=2)()
    yield Row("4 cluster workers: admitted", "", load.requests - load.refused, "the limit", 100)
