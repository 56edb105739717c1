"""The command line: finds the suites, prepares them, and runs them one after another."""

import argparse
import contextlib
import importlib
import os
import platform
import re
import signal
import sys
import time
from pathlib import Path
from types import ModuleType

from harness.builds import PLAIN
from harness.report import ROW_HEAD, Row, markdown
from harness.sitting import Sitting
from harness.tools import ROOT, BenchError, extend_path

_BUILDS_HELP = """\
There are three builds. To measure one that was made elsewhere, name its folder in the variable. It is then not built.

  BENCH_PLAIN     target/release, by `cargo build --release --workspace --lib --bins`
  BENCH_GUIDED    target/dist-build, by scripts/build-release: the profile-guided build that is shipped
  BENCH_PREVIOUS  .tools/release-0.1.0/target/release: a plain build of the last release, from git

Each folder holds `weirgate` and `libweirgate_{node,python,java}.so`. The first also holds `weirgate-bench`, and the
last that release's `door`. For example:

  BENCH_PLAIN=/builds/plain BENCH_GUIDED=/builds/guided bench/run --no-build server proxy

Tables go to standard output. Each round's figure, each suite's time and any failure go to standard error.
"""


def _arguments() -> argparse.Namespace:
    known = sorted(path.stem for path in (ROOT / "bench/suites").glob("[!_]*.py"))
    parser = argparse.ArgumentParser(
        description="Runs Weirgate beside its peers, and prints Markdown tables.",
        epilog=_BUILDS_HELP,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"all by default: {', '.join(known)}")
    parser.add_argument("--short", action="store_true", help="fewer rounds and smaller inputs, for a rough figure")
    parser.add_argument("--no-build", action="store_true", help="compile no Rust, and measure what is already built")
    parser.add_argument("--prepare", action="store_true", help="install and build, and measure nothing")
    arguments = parser.parse_args()
    for name in set(arguments.suites) - set(known):
        parser.error(f"there is no suite {name!r}; choose from {', '.join(known)}")
    arguments.suites = arguments.suites or known
    return arguments


def _machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    cores = len(os.sched_getaffinity(0))
    return f"{model[1] if model else platform.machine()}, {cores} cores, Linux {platform.release()}"


def _prepare(suites: list[ModuleType], compiles: bool) -> None:
    for suite in suites:
        if hasattr(suite, "install"):
            suite.install()
    for build in dict.fromkeys(build for suite in suites for build in getattr(suite, "BUILDS", [PLAIN])):
        if compiles:
            build.make()
        for path in build.missing():
            print(f"warning: {path} is not built, so whatever needs it will fail", file=sys.stderr)


def _measure(suite: ModuleType, short: bool) -> bool:
    """Prints the rows that the suite gave, even if it then failed."""
    print(f"== {suite.__name__}", file=sys.stderr)
    title, _, method = (suite.__doc__ or suite.__name__).partition("\n")
    lines, started = list(getattr(suite, "HEAD", ROW_HEAD)), time.monotonic()
    with contextlib.closing(Sitting(short)) as sitting, sitting.part(suite.__name__):
        for row in suite.measure(sitting):
            lines.append(row.cells() if isinstance(row, Row) else row)
    name = suite.__name__.removeprefix("suites.")
    print(f"\n## {title.rstrip('.')} (`{name}`)\n\n{method.strip()}\n\n{markdown(lines)}", flush=True)
    print(f"== {name} took {time.monotonic() - started:.0f} s{' and FAILED' * sitting.failed}", file=sys.stderr)
    return not sitting.failed


def main() -> int:
    """Fails if any figure could not be measured."""
    arguments = _arguments()
    # Servers have process groups of their own, so only unwinding ends them.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    extend_path()
    suites = [importlib.import_module(f"suites.{name}") for name in arguments.suites]
    try:
        _prepare(suites, compiles=not arguments.no_build)
    except BenchError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    if arguments.prepare:
        return 0
    print(f"{_machine()}. A ratio is Weirgate's figure over the other's.", flush=True)
    measured = [_measure(suite, arguments.short) for suite in suites]
    return 0 if all(measured) else 1
