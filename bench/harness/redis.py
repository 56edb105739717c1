"""A Redis that keeps nothing on disk. A suite installs it with `need_apt("redis-server", "redis-server")`."""

from harness.process import SERVER_CORE, Command, Server, free_port
from harness.sitting import Sitting


def redis(sitting: Sitting, core: int = SERVER_CORE) -> Server:
    port = free_port()
    options: Command = ["--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", sitting.folder]
    return sitting.server(["redis-server", *options], port, core)


def redis_url(sitting: Sitting, core: int = SERVER_CORE) -> str:
    return f"redis://127.0.0.1:{redis(sitting, core).port}"
