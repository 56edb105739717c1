"""The file store.

One caller in each process asks the library about users at random, under one rule, and all are admitted. Each figure is
wall time, and includes the store's sweeping and flushing.
"""

import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from harness import Row, Sitting, output_of, program

# Long enough to take in a sweep and a flush.
MILLISECONDS = 1100
BOTH_CORES = (0, 1)
# So slow to recover that every key stays in the store.
LIMIT = "limit: 1000000/365d"
RULES = {
    "token_bucket": LIMIT,
    "sliding_log": f"algorithm: sliding_log, {LIMIT}",
    "concurrency": "concurrency: 1000",
}


@dataclass(frozen=True)
class Run:
    decisions: int
    micros: int
    longest_micros: int

    @staticmethod
    def parse(output: str) -> "Run":
        return Run(*map(int, output.split()[-3:]))

    def nanos_each(self) -> float:
        return 1000 * self.micros / self.decisions


class Bench:
    def __init__(self, sitting: Sitting) -> None:
        self.sitting = sitting

    def policy(self, rule: str, on_file: bool = True) -> Path:
        store = f"file:{self.sitting.new_folder()}" if on_file else "memory"
        return self.sitting.file("policy.yaml", f"store: {store}\nrules: [{{name: api, {rule}}}]")

    @staticmethod
    def run(policy: Path, keys: int, cores: tuple[int, ...] = BOTH_CORES, milliseconds: int = MILLISECONDS) -> Run:
        return Run.parse(output_of([*program("file_store"), policy, keys, milliseconds], cores))

    def time(self, rule: str, keys: int, on_file: bool = True) -> Callable[[], float]:
        return lambda: self.run(self.policy(rule, on_file), keys).nanos_each()


def _beside_memory(bench: Bench, work: str, rule: str, keys: int) -> Row:
    contenders = {"file": bench.time(rule, keys), "memory": bench.time(rule, keys, on_file=False)}
    time = bench.sitting.compare(contenders, rounds=3)
    return Row(work, "ns", time["file"], "the memory store", time["memory"])


def _long_log(bench: Bench) -> Row:
    # With one key, the log holds a window's worth of decisions: about a thousand entries, or a hundred times as many.
    short, long = (f"algorithm: sliding_log, limit: 1000000000/{window}" for window in ("1ms", "100ms"))
    time = bench.sitting.compare({"long": bench.time(long, 1), "short": bench.time(short, 1)}, rounds=3)
    return Row("A log of the last 100 ms of decisions", "ns", time["long"], "one of the last 1 ms", time["short"])


def _two_processes(bench: Bench) -> Row:
    def rate(cores: tuple[int, ...]) -> float:
        policy = bench.policy(LIMIT)
        with ThreadPoolExecutor(len(cores)) as pool:
            runs = pool.map(lambda core: bench.run(policy, 10_000, (core,), 1500), cores)
            return sum(1e9 / run.nanos_each() for run in runs)

    rates = bench.sitting.compare({"two": lambda: rate(BOTH_CORES), "one": lambda: rate((0,))}, rounds=3)
    return Row("Two processes on one folder", "/s", rates["two"], "one process", rates["one"])


def _opening(bench: Bench) -> Row:
    def longest_wait(opens: bool) -> float:
        policy = bench.policy(LIMIT)
        command = [*program("file_store"), str(policy), "1000000", "2000"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as busy:
            assert busy.stdout
            busy.stdout.readline()
            while opens and busy.poll() is None:
                bench.run(policy, 1, milliseconds=0)
            return Run.parse(busy.stdout.read()).longest_micros / 1000

    wait = bench.sitting.compare({"opened": lambda: longest_wait(True), "alone": lambda: longest_wait(False)}, rounds=3)
    work = "A busy process's slowest 100 decisions in a row, while others open its 1,000,000 keys"
    return Row(work, "ms", wait["opened"], "while nobody does", wait["alone"])


def measure(sitting: Sitting) -> list[Row]:
    bench = Bench(sitting)
    return [
        *(_beside_memory(bench, f"A decision, `{name}`, 10,000 keys", rule, 10_000) for name, rule in RULES.items()),
        _beside_memory(bench, "A decision, `token_bucket`, 1,000,000 keys", LIMIT, 1_000_000),
        _long_log(bench),
        _two_processes(bench),
        _opening(bench),
    ]
