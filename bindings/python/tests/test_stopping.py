import signal
import subprocess
import sys

import pytest

from weirgate import Limiter

SCRIPT = """
import os, signal, sys, time
from weirgate import Limiter

limiter = Limiter("1000/2400h", name="quota", sync="60s", store=sys.argv[1], store_timeout="30s")
assert all(limiter.check("ann") for _ in range(10))
{ending}
time.sleep(60)
"""


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("sys.exit(3)", 3),
        ("os.kill(os.getpid(), signal.SIGTERM)", -signal.SIGTERM),
        ("raise KeyboardInterrupt", -signal.SIGINT),
    ],
)
def test_reports_what_it_admitted_however_it_ends(redis_port, ending, status):
    store = f"redis://127.0.0.1:{redis_port}"
    ended = subprocess.run([sys.executable, "-c", SCRIPT.format(ending=ending), store], capture_output=True)
    assert ended.returncode == status, ended.stderr
    assert Limiter("1000/2400h", name="quota", store=store, store_timeout="30s").check("ann").remaining == 989
