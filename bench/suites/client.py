"""The retrying clients.

20 independent clients on one key send 50 requests each to `weirgate serve --limit 100/s`. The first 100 are free, so
the least possible time is 9 s.
"""

from harness import ROOT, Row, Sitting, at_least, at_most, output_of, program, ratio_at_most
from harness.process import Command

CLIENTS, EACH, RATE = 20, 50, 100
REQUESTS = CLIENTS * EACH
LEAST_SECONDS = (REQUESTS - RATE) / RATE


def measure(sitting: Sitting) -> list[Row]:
    url = f"http://127.0.0.1:{sitting.weirgate('serve', '--limit', f'{RATE}/s').port}/v1/check"
    crowds: dict[str, Command] = {
        "reqwest": [program("client_crowd")],
        "`fetch`": ["node", ROOT / "bench/node/crowd.mjs"],
    }
    rows = []
    for name, command in crowds.items():
        seconds, succeeded, refused = map(float, output_of([*command, url, CLIENTS, EACH]).split())
        rows += [
            Row(f"{name}: requests that succeed", "", succeeded, target=at_least(REQUESTS)),
            Row(f"{name}: time for all", "s", seconds, "the least possible", LEAST_SECONDS, ratio_at_most(1.1)),
            Row(f"{name}: attempts refused", "%", 100 * refused / (succeeded + refused), target=at_most(5)),
        ]
    return rows
