"""One suite's run: its scratch folder, its servers and its rounds."""

import contextlib
import itertools
import statistics
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from harness.builds import PLAIN, Build
from harness.process import SERVER_CORE, Command, Server, free_port


class Sitting:
    def __init__(self, short: bool) -> None:
        self.short = short
        self.failed = False
        self._scratch = tempfile.TemporaryDirectory(prefix="weirgate-bench-")
        self.folder = Path(self._scratch.name)
        self._servers: list[Server] = []
        self._numbers = itertools.count()

    def close(self) -> None:
        for server in self._servers:
            server.stop()
        self._scratch.cleanup()

    @contextlib.contextmanager
    def part(self, name: str) -> Iterator[None]:
        """Work whose servers end with it. If it fails, that is reported, and the rest of the run goes on."""
        earlier = len(self._servers)
        try:
            yield
        except Exception:
            self.failed = True
            print(f"error: {name}: {traceback.format_exc(limit=-2)}", file=sys.stderr)
        finally:
            for server in self._servers[earlier:]:
                server.stop()

    def new_folder(self) -> Path:
        """A name that is not yet in use, as for a file store."""
        return self.folder / f"folder-{next(self._numbers)}"

    def file(self, name: str, content: str | bytes) -> Path:
        """Writes a scratch file. Every call gives a new one, whose name ends in `name`."""
        path = self.folder / f"{next(self._numbers)}-{name}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def server(
        self, command: Command, port: int, core: int = SERVER_CORE, env: Mapping[str, str] | None = None
    ) -> Server:
        """Starts a server, and returns once it listens on `port`. It ends with the suite."""
        server = Server(command, port, core, self.file("log", ""), env)
        self._servers.append(server)
        server.wait_until_listening()
        return server

    def weirgate(self, *arguments: str | Path, build: Build = PLAIN) -> Server:
        """Starts `weirgate serve` or `weirgate proxy` with one worker."""
        port = free_port()
        listen = ["--workers", "1", "--listen", f"127.0.0.1:{port}"]
        env = {"WEIRGATE_ADMIN_LISTEN": "127.0.0.1:0", "STATE_DIRECTORY": str(self.folder), "USE_STATSD": "false"}
        return self.server([build.program("weirgate"), *arguments, *listen], port, env=env)

    def compare(self, contenders: Mapping[str, Callable[[], float]], rounds: int = 5) -> dict[str, float]:
        """Each contender's median figure. They take turns, so that drift in the machine's speed falls on all alike."""
        figures: dict[str, list[float]] = {name: [] for name in contenders}
        order = list(contenders)
        for _ in range(min(rounds, 2) if self.short else rounds):
            for name in order:
                figures[name].append(contenders[name]())
            order.reverse()
        for name, values in figures.items():
            print(f"  {name}: {' '.join(f'{value:.4g}' for value in values)}", file=sys.stderr)
        return {name: statistics.median(values) for name, values in figures.items()}
