"""Runs a program in any of the three languages on one version of the packages."""

import contextlib
import shutil
import subprocess
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

from servers import HERE, free_port, server

ROOT = HERE.parents[1]
PYTHON = ROOT / ".tools/python/bin/python"


@dataclass
class Packages:
    """Today's, as their suites built them, unless others are given. The frameworks are always those of the suites."""

    scratch: Path
    node: Path = ROOT / "bindings/node"
    python: Path | None = None
    jar: Path | None = None
    jars: list[Path] = field(init=False)

    def __post_init__(self) -> None:
        modules = self.scratch / "node_modules"
        modules.mkdir()
        (modules / "weirgate").symlink_to(self.node)
        (modules / "express").symlink_to(ROOT / "bindings/node/node_modules/express")
        with zipfile.ZipFile(ROOT / "bindings/java/scenario-app/target/scenario-app.jar") as application:
            names = [name for name in application.namelist() if name.endswith(".jar") and "security" not in name]
            names = [name for name in names if not (self.jar and "weirgate" in name)]
            self.jars = [Path(application.extract(name, self.scratch)) for name in names]
        self.jars += [self.jar] if self.jar else []

    def java(self, source: Path, main: str, *resources: Path) -> list[str]:
        """Compiles a file, and returns the command that runs it."""
        classes = self.scratch / main
        path = ":".join(map(str, [classes, *resources, *self.jars]))
        quick = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"]
        if not classes.exists():
            options = [f"-J{option}" for option in quick]
            subprocess.run(["javac", *options, "-parameters", "-cp", path, "-d", classes, source], check=True)
        return ["java", *quick, f"-Djava.io.tmpdir={self.scratch}", "-cp", path, main]

    def command(self, program: Path) -> list[str]:
        if program.suffix == ".mjs":
            return ["node", str(shutil.copy(program, self.scratch))]
        return [str(PYTHON), "-B", str(program)] if program.suffix == ".py" else self.java(program, program.stem)

    def serve(self, command: list[str], cwd: Path, **variables: str) -> contextlib.AbstractContextManager[int]:
        """Starts a server. It finds its port in `PORT` or `SERVER_PORT`, or in place of `{port}` in its command."""
        port = free_port()
        variables |= {"PORT": str(port), "SERVER_PORT": str(port), "SERVER_ADDRESS": "127.0.0.1"}
        if self.python:
            variables["PYTHONPATH"] = str(self.python)
        return server([word.replace("{port}", str(port)) for word in command], port, variables, cwd)
