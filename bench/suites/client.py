"""The retrying clients.

20 independent clients on one key send 50 requests each to `weirgate serve --limit 100/s`. The first 100 are free, so
the least possible time is 9 s.
"""

from harness import PLAIN, Command, Row, Sitting, output_of, packages, program

CLIENTS, EACH, RATE = 20, 50, 100
REQUESTS = CLIENTS * EACH
LEAST_SECONDS = (REQUESTS - RATE) / RATE


def install() -> None:
    packages.install_node()


def measure(sitting: Sitting) -> list[Row]:
    url = f"http://127.0.0.1:{sitting.weirgate('serve', '--limit', f'{RATE}/s').port}/v1/check"
    crowds: dict[str, Command] = {
        "reqwest": program("client_crowd"),
        "`fetch`": packages.node(sitting, PLAIN, "crowd.mjs"),
    }
    rows = []
    for name, command in crowds.items():
        seconds, succeeded, refused = map(float, output_of([*command, url, CLIENTS, EACH]).split())
        rows += [
            Row(f"{name}: requests that succeed, of {REQUESTS:,}", "", succeeded),
            Row(f"{name}: time for all", "s", seconds, "the least possible", LEAST_SECONDS),
            Row(f"{name}: attempts refused", "%", 100 * refused / (succeeded + refused)),
        ]
    return rows
