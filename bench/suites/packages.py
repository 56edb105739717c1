"""What a profile-guided build gains in the packages.

One caller checks users against one rule through each package's `Limiter`, on the default store, which is a file. The
keys are those of `doors`. The packages are shipped profile-guided; one that you build from source is plain.
"""

from collections.abc import Iterator

from harness import GUIDED, PLAIN, Row, Sitting
from harness.doors import Doors, Work, install
from suites.doors import AMPLE, skewed

__all__ = ["BUILDS", "install", "measure"]

BUILDS = [PLAIN, GUIDED]


def measure(sitting: Sitting) -> Iterator[Row]:
    def store() -> dict[str, str]:
        return {"store": f"file:{sitting.new_folder()}"}

    work = Work("one rule", [AMPLE], skewed(), warm_up_seconds=0.2)
    for door in ("Node", "Python", "Java"):
        time = sitting.compare({build.name: Doors(sitting, work, store, build).contender(door) for build in BUILDS})
        yield Row(f"{door}'s `Limiter`, profile-guided", "µs", time[GUIDED.name], "the plain build", time[PLAIN.name])
