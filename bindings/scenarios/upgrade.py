"""Runs release 0.1.0's examples on today's packages, and upgrades applications whose stores it wrote."""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

from packages import PYTHON, ROOT, Packages
from released_applications import APPLICATIONS, FOLDER, WORKING_FOLDER, use_up
from servers import StoppedError, redis, send

BREAK = "| middleware with an unnamed limit of a day or longer |"
# What start-up says about such a limit: its size, and the name that keeps its counts.
STEP = re.compile(r"(\d)/3650d.* If it ran under 0\.1\.0, add `[\w.]*name\W+([^'\"`]+)")


def expect(title: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise AssertionError(f"{title}: found {found}, not {wanted}")


def upgrade(packages: Packages, application: str, **variables: str) -> dict[str, str]:
    """Takes the changelog's step until the application starts, and returns the names that it was told to add."""
    command, routes = packages.command(FOLDER / application), APPLICATIONS[application]
    while True:
        try:
            with packages.serve(command, WORKING_FOLDER, **variables) as port:
                # Django loads a view at its first request, so that is where its limit stops.
                if (first := send(port, "GET /route", {})).status == 500:
                    raise StoppedError(first.body.decode())
                expect(f"{application}, for old clients", use_up(application, port), dict.fromkeys(routes, 429))
                expect(f"{application}, for new ones", use_up(application, port, True), dict.fromkeys(routes, 200))
            return {name: value for name, value in variables.items() if name.startswith("NAME_")}
        except StoppedError as output:
            step = STEP.search(str(output))
            if not step or f"NAME_{step[1]}" in variables:
                raise
            variables[f"NAME_{step[1]}"] = step[2]


def upgrade_applications(packages: Packages) -> None:
    expect("the changelog's step", BREAK in (ROOT / "CHANGELOG.md").read_text(), True)
    for application in APPLICATIONS:
        with tempfile.TemporaryDirectory() as state:
            subprocess.run(["tar", "-xzf", FOLDER / "file.tar.gz", "-C", state], check=True)
            names = upgrade(packages, application, STATE_DIRECTORY=state)
        with redis() as url, (FOLDER / "redis.txt").open() as saved:
            subprocess.run(["redis-cli", "-u", url], stdin=saved, stdout=subprocess.DEVNULL, check=True)
            upgrade(packages, application, STORE=url)
        print(f"ok: {application} keeps the counts of 0.1.0, given {names}")


def run_examples(packages: Packages, released: Path) -> None:
    def statuses(port: int, request: str, count: int) -> list[int]:
        return [send(port, request, {}).status for _ in range(count)]

    with packages.serve(packages.command(released / "node/example/app.mjs"), released) as port:
        expect("Express", statuses(port, "POST /login", 6), [401] * 5 + [429])

    for server in [
        ["gunicorn", "--no-control-socket", "--bind", "127.0.0.1:{port}", "django_app:application"],
        ["uvicorn", "--port", "{port}", "fastapi_app:app"],
    ]:
        with packages.serve([str(PYTHON), "-m", *server], released / "python/example") as port:
            answers = [json.loads(send(port, "GET /search", {}).body) for _ in range(6)]
        results = [answer.get("results") or answer["status"] for answer in answers]
        expect(server[-1], results, ["fresh"] * 3 + ["cached"] * 2 + [429])

    main = released / "java/example/src/main"
    spring = packages.java(main / "java/example/Application.java", "example.Application", main / "resources")
    with packages.serve(spring, released) as port:
        expect("Spring", statuses(port, "GET /search", 4), [200, 200, 200, 429])
    plain = packages.command(released / "java/example/Plain.java")
    env = os.environ | {"STATE_DIRECTORY": str(released), "WEIRGATE_LOG": "warn"}
    printed = [word for _ in range(2) for word in subprocess.check_output(plain, env=env, text=True).split()]
    expect("Plain.java", printed, ["sent"] * 5 + ["refused"])
    print("ok: the examples of 0.1.0 run")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([ROOT / "scripts/released-files", scratch], check=True)
        packages = Packages(Path(scratch))
        run_examples(packages, Path(scratch) / "bindings")
        upgrade_applications(packages)


if __name__ == "__main__":
    main()
