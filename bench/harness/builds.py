"""The builds of Weirgate that are measured, and where their programs are."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from harness.tools import ROOT, TOOLS, BenchError, shell

PREVIOUS_VERSION = "0.1.0"
_PREVIOUS_COMMIT = "9c99415"
_PREVIOUS_SOURCE = TOOLS / f"release-{PREVIOUS_VERSION}"
_TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
_SHIPPED = ("weirgate", "libweirgate_node.so", "libweirgate_python.so", "libweirgate_java.so")
_CARGO = ("cargo", "build", "--release", "--workspace", "--lib")


@dataclass(frozen=True)
class Build:
    name: str
    variable: str
    """The environment variable that names another folder."""
    default_folder: Path
    programs: tuple[str, ...]
    source: Path
    """The tree whose JavaScript, Python and Java go with its native libraries."""
    command: tuple[str | Path, ...]

    def folder(self) -> Path:
        return Path(os.environ.get(self.variable) or self.default_folder).absolute()

    def missing(self) -> list[Path]:
        return [path for name in self.programs if not (path := self.folder() / name).exists()]

    def make(self) -> None:
        """A folder that the variable names is left as it is, and a release never changes once it is built."""
        if not os.environ.get(self.variable) and (self.source == ROOT or self.missing()):
            shell(*self.command)

    def program(self, name: str) -> Path:
        path = self.folder() / name
        if not path.exists():
            raise BenchError(f"{path} is not built: run without --no-build, or set {self.variable}")
        return path


PLAIN = Build("plain", "BENCH_PLAIN", _TARGET / "release", (*_SHIPPED, "weirgate-bench"), ROOT, (*_CARGO, "--bins"))
GUIDED = Build("profile-guided", "BENCH_GUIDED", ROOT / "target/dist-build", _SHIPPED, ROOT, ("scripts/build-release",))
PREVIOUS = Build(
    PREVIOUS_VERSION,
    "BENCH_PREVIOUS",
    _PREVIOUS_SOURCE / "target/release",
    (*_SHIPPED, "door"),
    _PREVIOUS_SOURCE,
    ("env", "-C", _PREVIOUS_SOURCE, "CARGO_TARGET_DIR=target", *_CARGO, "--locked", "--bin=weirgate", "--bin=door"),
)


def program(name: str) -> list[str | Path]:
    """The command that runs one of the programs in bench/src."""
    return [PLAIN.program("weirgate-bench"), name]


def unpack_previous_source() -> None:
    if (_PREVIOUS_SOURCE / "Cargo.toml").exists():
        return
    archive = subprocess.run(
        ["git", "-C", ROOT, "archive", _PREVIOUS_COMMIT], stdout=subprocess.PIPE, stderr=sys.stderr
    )
    if archive.returncode:
        raise BenchError(f"release {PREVIOUS_VERSION} is built from commit {_PREVIOUS_COMMIT}, which this clone lacks")
    _PREVIOUS_SOURCE.mkdir(parents=True, exist_ok=True)
    subprocess.run(["tar", "-x", "-C", _PREVIOUS_SOURCE], input=archive.stdout, check=True)
