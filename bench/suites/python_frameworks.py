"""FastAPI and Flask.

Requests from 10,000 addresses go through each application in one process, and all are admitted. Each package has its
default store: for Weirgate a file that workers share, for the peers one process's memory. Weirgate writes six headers.
The peers write four with `headers_enabled`, and none by default. Their thread that expires keys is not timed.
Weirgate's package is profile-guided, as it is shipped.
"""

from harness import Row, Sitting
from suites.python import BUILDS, added_cpu, install

__all__ = ["BUILDS", "install", "measure"]


def measure(sitting: Sitting) -> list[Row]:
    fastapi, flask = added_cpu(sitting, "fastapi_site"), added_cpu(sitting, "flask_site")
    return [
        *rows("FastAPI", "a route's dependency", "ASGI", "slowapi", *fastapi),
        *rows("Flask", "a view's decorator", "WSGI", "Flask-Limiter", *flask),
        Row("CPU that FastAPI adds for a dependency that does nothing", "µs", fastapi[1]["empty dependency"]),
    ]


def rows(framework: str, adapter: str, protocol: str, peer: str, bare: float, added: dict[str, float]) -> list[Row]:
    return [
        Row(f"A {framework} request with no limiter, CPU", "µs", bare),
        Row(f"CPU added by {adapter}", "µs", added["file"], peer, added["peer"]),
        Row(f"The same, beside {peer} with no headers", "µs", added["file"], peer, added["quiet peer"]),
        Row(f"CPU added by {protocol} middleware", "µs", added["middleware"], peer, added["peer"]),
    ]
