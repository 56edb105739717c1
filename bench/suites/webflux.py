"""The Spring Boot starter under WebFlux.

As for Spring MVC, on Netty. The Bucket4j starter gets Bucket4j's own Caffeine store.
"""

from harness import Row, Sitting
from suites.spring import BUILDS, PEER, added_cpu, install

__all__ = ["BUILDS", "install", "measure"]


def measure(sitting: Sitting) -> list[Row]:
    bare, added = added_cpu(sitting, "webflux")
    return [
        Row("A WebFlux request with no limiter, server CPU", "µs", bare),
        Row("CPU added to it", "µs", added["file"], PEER, added["bucket4j"]),
        Row("CPU added to it, one header", "µs", added["one-header"], PEER, added["bucket4j"]),
    ]
