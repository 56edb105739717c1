"""Has release 0.1.0 write the stores in release-0.1.0. The argument is the folder that cargo built its binaries in."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from packages import ROOT, Packages
from released_applications import APPLICATIONS, FOLDER, WORKING_FOLDER, use_up
from servers import free_port, redis, send, server

POLICY = str(FOLDER / "policy.yaml")
WRITERS = {"on_express.mjs": "node", "on_django.py": "python", "OnSpring.java": "java"}
PATHS = [
    "token_bucket",
    "leaky_bucket",
    "fixed_window",
    "sliding_log",
    "sliding_window",
    "calendar",
    "slots",
    "degrade",
    "classes",
]
# A ban and an override reach a node, and a score the store, within a second.
SPREAD_SECONDS = 2


def requests_of(writer: str) -> list[str]:
    number = [*WRITERS.values(), "server"].index(writer) + 1
    thrice = [f"path=/{path}" for path in PATHS] + [
        f"path=/address ip=192.0.2.{number}",
        f"path=/address ip=2001:db8:{number}::1",
        f"path=/pair ip=192.0.2.{number}",
        f"path=/failures account={writer}@example.com",
        f"path=/failures account={writer.title()}@Example.org",
        "path=/classes tier=premium",
    ]
    once = ["path=/estimate", "path=/sessions session=a", "path=/sessions session=b"]
    return [
        *(f"user={writer} {request}" for request in thrice * 3 + once),
        *[f"user={writer}-premium tier=premium path=/token_bucket"] * 12,
        *[f"user={writer}-date path=/anchored since=2025-01-31"] * 3,
        *[f"user={writer}-offset path=/anchored since=2025-03-01T00:30:00+02:00"] * 3,
        *[f"user={writer}-scored path=/once"] * 4,
        f"user={writer}-scored path=/token_bucket",
        *[f"user={writer}-banned path=/once"] * 7,
    ]


def released_packages(binaries: Path, scratch: Path) -> Packages:
    subprocess.run([ROOT / "scripts/released-files", scratch], check=True)
    bindings = scratch / "bindings"
    for library, place in [
        ("node", "node/prebuilds/linux-x64.node"),
        ("python", "python/src/weirgate/_native.abi3.so"),
        ("java", "java/prebuilds/linux-x64/libweirgate_java.so"),
    ]:
        (bindings / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(binaries / f"libweirgate_{library}.so", bindings / place)
    subprocess.run(
        [ROOT / "bindings/java/maven", "--file", bindings / "java", "package", "-Dmaven.test.skip"], check=True
    )
    jar = bindings / "java/target/weirgate-spring-boot-starter-0.1.0.jar"
    return Packages(scratch, bindings / "node", bindings / "python/src", jar)


def write_with_packages(packages: Packages, state: Path, store: str | None) -> tuple[str, list[str]]:
    """Returns the store's URL, and the tickets that are open in it."""
    tickets, url = [], store
    # The first has no plain limiter, and makes the default folder that the others' policy then names.
    for application in sorted(APPLICATIONS, key=WRITERS.__contains__):
        variables = {"STATE_DIRECTORY": str(state), "STORE": store or "", "TICKETS": str(packages.scratch / "tickets")}
        if writer := WRITERS.get(application):
            variables |= {"REQUESTS": "\n".join(requests_of(writer)), "POLICY": POLICY, "POLICY_STORE": url or ""}
        variables = {name: value for name, value in variables.items() if value}
        with packages.serve(packages.command(FOLDER / application), WORKING_FOLDER, **variables) as port:
            assert set(use_up(application, port).values()) == {200}, application
            time.sleep(SPREAD_SECONDS)
        url = url or f"file:{next(state.iterdir())}"
        tickets += Path(variables["TICKETS"]).read_text().split() if writer else []
    return url or "", tickets


def write_with_server(binary: Path, url: str, tickets: list[str]) -> dict[str, Any]:
    """Returns what the server then says of the store."""
    port, admin = free_port(), free_port()

    def post(port: int, path: str, body: dict[str, Any]) -> Any:
        response = send(port, f"POST /v1/{path}", {}, json.dumps(body))
        assert response.status in {200, 403, 429}, response
        return json.loads(response.body)

    def attributes(request: str) -> dict[str, str]:
        return dict(pair.split("=") for pair in request.split())

    flags = ["--policy", POLICY, "--store", url, "--listen", str(port), "--admin-listen", str(admin)]
    with server([str(binary), "serve", *flags], admin, {}):
        decisions = [post(port, "check", attributes(request)) for request in requests_of("server")]
        tickets += [decision["ticket"] for decision in decisions if "ticket" in decision]
        for ban in [{"key": "eve"}, {"key": "mallory", "for": "7d"}, {"key": "203.0.113.7"}, {"key": "2001:db8:ff::1"}]:
            post(admin, "ban", ban)
        for key, limit in [("node", "3x"), ("python", "500/24h"), ("java", "unlimited")]:
            post(admin, "override", {"rule": "token_bucket", "key": key, "limit": limit})
        post(admin, "override", {"rule": "address", "key": "192.0.2.1", "limit": "2x", "for": "7d"})
        time.sleep(SPREAD_SECONDS)
        asked = {request for writer in [*WRITERS.values(), "server"] for request in requests_of(writer)}
        asked |= {"user=eve", "user=mallory", "ip=203.0.113.7", "ip=2001:db8:ff::2", "user=new path=/calendar"}
        post(port, "check", attributes("user=server path=/fixed_window"))
        at = time.time_ns() // 1000
        peeks = [(attributes(request), post(port, "peek", attributes(request))) for request in sorted(asked)]
        lists = {name: json.loads(send(admin, f"GET /v1/{name}", {}).body)[name] for name in ["bans", "overrides"]}
        # By default, that release's pseudonyms changed at each restart.
        for row in [*lists["bans"], *lists["overrides"]]:
            del row["client"]
        return {"at": at, "tickets": tickets, **lists, "peeks": peeks}


def save_answers(store: str, answers: dict[str, Any]) -> None:
    (FOLDER / f"{store}-answers.json").write_text(json.dumps(answers).replace('], [{"', '],\n[{"') + "\n")


def save_redis(url: str) -> None:
    """Unlike a snapshot, these commands give each key the time that it had left, whenever they are run."""

    def ask(*command: str) -> str:
        return subprocess.check_output(["redis-cli", "-u", url, *command], text=True).strip()

    with (FOLDER / "redis.txt").open("w") as saved:
        for key in sorted(ask("keys", "*").split()):
            value, left = ask("--no-raw", "dump", key), int(ask("pttl", key))
            if left != -2:
                print("RESTORE", key, max(left, 0), value, file=saved)


def main(binaries: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as state:
        packages = released_packages(binaries, Path(scratch))
        url, tickets = write_with_packages(packages, Path(state), None)
        save_answers("file", write_with_server(binaries / "weirgate", url, tickets))
        subprocess.run(["tar", "-czf", FOLDER / "file.tar.gz", "-C", state, Path(url).name], check=True)
        with redis() as url:
            _, tickets = write_with_packages(packages, Path(state), url)
            save_answers("redis", write_with_server(binaries / "weirgate", url, tickets))
            save_redis(url)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
