"""Real application servers, and the wheel as a user installs it."""

import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from servers import PATIENCE, PROGRAMS, client_of, eventually, free_port, serving

HERE = Path(__file__).parent


def gunicorn(port, *arguments):
    return ["-m", "gunicorn", "--no-control-socket", "--bind", f"127.0.0.1:{port}", *arguments]


def uvicorn(port, *arguments):
    return ["-m", "uvicorn", "--host", "127.0.0.1", "--port", str(port), *arguments]


@pytest.mark.parametrize("preload", [[], ["--preload"]])
@pytest.mark.parametrize("on_redis", [False, True])
def test_gunicorns_workers_count_together(request, tmp_path, preload, on_redis):
    port, store = free_port(), f"redis://127.0.0.1:{request.getfixturevalue('redis_port')}" if on_redis else ""
    command = [sys.executable, *gunicorn(port, "--workers", "4", *preload, "forking_app:application")]
    with serving(command, port, tmp_path, PYTHONPATH=HERE, STORE=store), client_of(port) as client:
        workers = set()

        def crowd(path, size):
            with ThreadPoolExecutor(12) as pool:
                return list(pool.map(lambda _: client.get(path), range(size)))

        def have_answered(count):
            workers.update(int(response.text) for response in crowd("/pid", 12))
            return len(workers) == count

        eventually(lambda: have_answered(4))
        responses = crowd("/limited", 60)
        # Its successor is forked from a master that has been running all along.
        os.kill(min(workers), signal.SIGTERM)
        eventually(lambda: have_answered(5))
        responses += crowd("/limited", 140)
    assert Counter(response.status_code for response in responses) == {200: 100, 429: 100}


@pytest.mark.parametrize(
    ("limit", "arguments", "message"),
    [("often", [], "option `limit`"), ("1/s", ["--forwarded-allow-ips", "*"], "trusts every address")],
)
def test_a_mistake_stops_uvicorn(tmp_path, limit, arguments, message):
    (tmp_path / "app.py").write_text((HERE.parent / "example/fastapi_app.py").read_text().replace("3/hour", limit))
    command = [sys.executable, *uvicorn(free_port(), *arguments, "app:app")]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
    assert (ended.returncode != 0, message in ended.stderr) == (True, True), ended.stderr


@pytest.mark.parametrize(("trusted", "expected"), [("127.0.0.1", [200, 200]), ("0.0.0.0/0", [500, 500])])
def test_django_honours_uvicorns_proxy_setting_unless_it_trusts_everyone(tmp_path, trusted, expected):
    source = (HERE.parent / "example/django_app.py").read_text().replace("wsgi", "asgi")
    (tmp_path / "app.py").write_text(source.replace("100/minute", "1/hour"))
    port = free_port()
    command = [sys.executable, *uvicorn(port, "--forwarded-allow-ips", trusted, "app:application")]
    with serving(command, port, tmp_path), client_of(port) as client:
        responses = [client.get("/search", headers={"X-Forwarded-For": f"192.0.2.{host}"}) for host in (1, 2)]
    assert [response.status_code for response in responses] == expected


def test_the_installed_wheel_runs_the_examples(tmp_path):
    wheel, python = os.environ["WHEEL"], tmp_path / "venv/bin/python"
    venv.create(tmp_path / "venv", symlinks=True)
    subprocess.run([PROGRAMS / "pip", "--python", python, "install", "-q", "--no-index", wheel], check=True)
    alone = "import weirgate; assert weirgate.Limiter().check(); print(weirgate.__path__[0])"
    package = Path(subprocess.check_output([python, "-c", alone], cwd=tmp_path, text=True).strip())
    assert package.is_relative_to(tmp_path)
    assert {"py.typed", "_native.pyi"} <= {path.name for path in package.iterdir()}

    # The frameworks come from this environment, after the new one's own packages.
    (package.parent / "frameworks.pth").write_text(sysconfig.get_path("purelib"))
    folder = shutil.copytree(HERE.parent / "example", tmp_path / "example")
    for server, application in [(gunicorn, "django_app:application"), (uvicorn, "fastapi_app:app")]:
        port = free_port()
        with serving([python, *server(port, application)], port, folder), client_of(port) as client:
            answers = [client.get("/search").json() for _ in range(6)]
        assert [answer.get("results") or answer["status"] for answer in answers] == ["fresh"] * 3 + ["cached"] * 2 + [
            429
        ]
