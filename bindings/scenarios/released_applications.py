"""The applications that run on both release 0.1.0 and today's packages, and the clients that use up their limits."""

from pathlib import Path

from servers import HERE, send

FOLDER = HERE / "release-0.1.0"
# The default store is named after the working folder, so it must be one that every machine has.
WORKING_FOLDER = Path("/")
# The size of the limit on each route.
APPLICATIONS = {
    "on_express.mjs": {"/": 9, "/route": 1, "/plain": 3},
    "on_django.py": {"/": 9, "/route": 1, "/throttle": 2, "/plain": 3},
    "on_fastapi.py": {"/": 9},
    "OnSpring.java": {"/": 9, "/route": 1, "/plain": 3},
}


def use_up(application: str, port: int, newcomer: bool = False) -> dict[str, int]:
    """Asks for all that each limit allows, from an address of its own, and gives the last status on each route."""
    network = f"127.{int(newcomer)}.{list(APPLICATIONS).index(application) + 1}"
    return {
        route: [send(port, f"GET {route}", {}, source=f"{network}.{size}").status for _ in range(size)][-1]
        for route, size in APPLICATIONS[application].items()
    }
