"""The command line: finds the suites, prepares them, and runs them one after another."""

import argparse
import contextlib
import importlib
import os
import platform
import re
import signal
import sys
from pathlib import Path
from types import ModuleType

from harness.report import table
from harness.sitting import Sitting
from harness.tools import ROOT, BenchError, extend_path, shell


def _arguments() -> argparse.Namespace:
    known = sorted(path.stem for path in (ROOT / "bench/suites").glob("[!_]*.py"))
    parser = argparse.ArgumentParser(description="Runs Weirgate beside its peers, and prints Markdown tables.")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"all by default: {', '.join(known)}")
    parser.add_argument("--short", action="store_true", help="fewer rounds, for a rough figure")
    steps = parser.add_mutually_exclusive_group()
    steps.add_argument("--no-build", action="store_true", help="measure what is already built")
    steps.add_argument("--prepare", action="store_true", help="install and build, and measure nothing")
    arguments = parser.parse_args()
    for name in set(arguments.suites) - set(known):
        parser.error(f"there is no suite {name!r}; choose from {', '.join(known)}")
    arguments.suites = arguments.suites or known
    return arguments


def _machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    cores = len(os.sched_getaffinity(0))
    return f"{model[1] if model else platform.machine()}, {cores} cores, Linux {platform.release()}"


def _prepare(suites: list[ModuleType], build: bool) -> None:
    if build:
        shell("cargo", "build", "--release", "--workspace", "--bins")
    for suite in suites:
        for step in ["install", "build"] if build else ["install"]:
            if hasattr(suite, step):
                getattr(suite, step)()


def _measure(suite: ModuleType, short: bool) -> bool:
    print(f"== {suite.__name__}", file=sys.stderr)
    title = (suite.__doc__ or suite.__name__).splitlines()[0].rstrip(".")
    try:
        with contextlib.closing(Sitting(short)) as sitting:
            rows = suite.measure(sitting)
    except BenchError as error:
        print(f"error: {title}: {error}", file=sys.stderr)
        return False
    print(f"\n### {title}\n\n{rows if isinstance(rows, str) else table(rows)}", flush=True)
    return True


def main() -> int:
    """Fails if a suite could not be measured. A missed target is a result, not a failure."""
    arguments = _arguments()
    # Servers have process groups of their own, so only unwinding ends them.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    extend_path()
    suites = [importlib.import_module(f"suites.{name}") for name in arguments.suites]
    try:
        _prepare(suites, build=not arguments.no_build)
    except BenchError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    if arguments.prepare:
        return 0
    print(f"{_machine()}. A ratio is Weirgate's figure over the other's.", flush=True)
    measured = [_measure(suite, arguments.short) for suite in suites]
    return 0 if all(measured) else 1
