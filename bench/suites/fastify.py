"""The Fastify plugin.

The load, the build and the stores are as for Express, on a Fastify 5 route, and the peer has room for every user.
By default Weirgate sends six headers and the peer three. With the same headers, both send those three.
"""

from harness import Row, Sitting
from suites.express import BUILDS, beside_peer, install

__all__ = ["BUILDS", "install", "measure"]


def measure(sitting: Sitting) -> list[Row]:
    return beside_peer(sitting, "Fastify", "fastify.mjs", "@fastify/rate-limit", like="peer's defaults")
