"""Finds, builds and installs programs."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools"


class BenchError(Exception):
    """A suite could not give a true figure."""


def extend_path() -> None:
    """Looks for programs where scripts/lib.sh does."""
    os.environ["PATH"] = os.pathsep.join([str(TOOLS / "bin"), os.environ["PATH"], "/usr/sbin"])


def shell(*command: str | Path) -> None:
    """Runs a program, or a function of scripts/lib.sh, in the repository's root. Standard output is the table's."""
    script = 'source "$0" && "$@"'
    if subprocess.run(["bash", "-c", script, ROOT / "scripts/lib.sh", *command], stdout=sys.stderr).returncode:
        raise BenchError(f"{' '.join(map(str, command))} failed")


def need_apt(name: str, package: str) -> None:
    shell("need_apt", name, package)


def need_crate(name: str, version: str, built_with: Mapping[str, str] | None = None) -> None:
    """`built_with` maps each program that the crate's build needs to its Debian package."""
    if not shutil.which(name):
        for tool, package in (built_with or {}).items():
            need_apt(tool, package)
        shell("nice", "cargo", "install", "--root", TOOLS, "--version", version, name)
