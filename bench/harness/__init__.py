"""What a suite needs.

A suite is a file in bench/suites. Its docstring is its title, and it defines:

    def install() -> None: ...                        # optional: fetch the peers, if they are missing
    def build() -> None: ...                          # optional: build what `cargo build --bins` does not
    def measure(sitting: Sitting) -> list[Row]: ...   # in about 40 seconds; or a table of its own, as text
"""

from harness.http_load import Load, cpu_per_request, get, http_load, post
from harness.process import LOAD_CORE, SERVER_CORE, Server, free_port, output_of
from harness.report import Row, at_least, at_most, ratio_at_least, ratio_at_most
from harness.sitting import Sitting
from harness.tools import ROOT, TOOLS, BenchError, need_apt, need_conda, need_crate, program, shell

__all__ = [
    "LOAD_CORE",
    "ROOT",
    "SERVER_CORE",
    "TOOLS",
    "BenchError",
    "Load",
    "Row",
    "Server",
    "Sitting",
    "at_least",
    "at_most",
    "cpu_per_request",
    "free_port",
    "get",
    "http_load",
    "need_apt",
    "need_conda",
    "need_crate",
    "output_of",
    "post",
    "program",
    "ratio_at_least",
    "ratio_at_most",
    "shell",
]
