"""What a suite needs.

A suite is a file in bench/suites. Its docstring is its title and its method, and it defines:

    BUILDS = [PLAIN, GUIDED]                              # optional: the builds that it measures; PLAIN by default
    HEAD = [...]                                          # optional: its own table's head, if it yields lists of cells
    def install() -> None: ...                            # optional: fetch the peers, if they are missing
    def measure(sitting: Sitting) -> Iterable[Row]: ...   # in about 30 seconds
"""

from harness.builds import GUIDED, PLAIN, PREVIOUS, Build, program
from harness.http_load import Load, cpu_per_request, get, http_load, post
from harness.process import LOAD_CORE, SERVER_CORE, Command, Server, free_port, output_of
from harness.report import Row
from harness.sitting import Sitting
from harness.tools import ROOT, TOOLS, BenchError, need_apt, need_crate, shell

__all__ = [
    "GUIDED",
    "LOAD_CORE",
    "PLAIN",
    "PREVIOUS",
    "ROOT",
    "SERVER_CORE",
    "TOOLS",
    "BenchError",
    "Build",
    "Command",
    "Load",
    "Row",
    "Server",
    "Sitting",
    "cpu_per_request",
    "free_port",
    "get",
    "http_load",
    "need_apt",
    "need_crate",
    "output_of",
    "post",
    "program",
    "shell",
]
