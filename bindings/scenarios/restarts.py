"""Starts an application again after a change, and checks whose counts it finds."""

import re
import tempfile
from pathlib import Path

from servers import StoppedError, application, redis, send

# A year, so that no window ends during a run.
QUOTA = "10/year"
# No folder can be made under a device, even by root.
NOWHERE = {"STATE_DIRECTORY": "/dev/null/state", "HOME": "/dev/null/home"}


def count(port: int, path: str) -> int:
    """Sends a request, and says how many the limit that binds has counted."""
    headers = send(port, f"GET {path}", {"x-user": "ann"}).headers
    return int(headers["x-ratelimit-limit"]) - int(headers["x-ratelimit-remaining"])


def expect(title: str, port: int, counts: dict[str, int]) -> None:
    found = {path: count(port, path) for path in counts}
    if found != counts:
        raise AssertionError(f"{title}: the counts are {found}, not {counts}")


def expect_stop(title: str, name: str, message: str, **variables: str) -> None:
    try:
        with application(name, None, 1, None, **variables):
            raise AssertionError(f"{title}: the server started")
    except StoppedError as output:
        if not re.search(message, str(output)):
            raise AssertionError(f"{title}: the server stopped without {message!r}:\n{output}") from None


def deploy(name: str, root: Path) -> None:
    for title, folder, changes, counts in [
        ("the first release", "production/releases/1", {}, (1, 1)),
        ("a limit raised, one added", "production/releases/2", {"QUOTA": "11/year", "EXTRA": "50/hour"}, (2, 2)),
        ("another application in that folder", "production/releases/2", {"APPLICATION": "other"}, (1, 3)),
        ("staging", "staging/releases/2", {}, (1, 1)),
    ]:
        (root / folder).mkdir(parents=True, exist_ok=True)
        variables = {"QUOTA": QUOTA, "STATE_DIRECTORY": str(root / "state"), **changes}
        with application(name, None, 1, root / folder, **variables) as port:
            expect(title, port, dict(zip(["/quota", "/hundred"], counts, strict=True)))


def share_redis(name: str) -> None:
    with redis() as store:
        for title, called, counts in [("one application", "shop", (1, 1)), ("another on its Redis", "blog", (1, 2))]:
            with application(name, store, QUOTA=QUOTA, APPLICATION=called) as port:
                expect(title, port, dict(zip(["/quota", "/hundred"], counts, strict=True)))


def run(name: str) -> None:
    with tempfile.TemporaryDirectory() as root:
        deploy(name, Path(root))
    share_redis(name)
    expect_stop("two long limits that are alike", name, r"Add `name", QUOTA=QUOTA, EXTRA="20/year")
    expect_stop("a long limit with nowhere to last", name, "must survive a restart", **NOWHERE)
    print(f"ok: {name} keeps each count with its limit across restarts")
