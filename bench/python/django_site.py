"""One Django view, bare and behind each limiter. Run it to time requests through the WSGI handler, or serve it."""

import io
import json
import sys
import time
from typing import Any

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import path

# django-ratelimit's default cache stops limiting past 300 keys.
CACHE = {"BACKEND": "django.core.cache.backends.locmem.LocMemCache", "OPTIONS": {"MAX_ENTRIES": 1_000_000}}
LIMIT = "1000000/h"
CLIENTS = 10_000
TURN = 500

settings.configure(ALLOWED_HOSTS=["127.0.0.1"], ROOT_URLCONF=__name__, CACHES={"default": CACHE})
application = get_wsgi_application()

from django_ratelimit.decorators import ratelimit  # noqa: E402
from weirgate.django import rate_limit  # noqa: E402


def bare(request: object) -> HttpResponse:
    return HttpResponse(b"ok")


VIEWS = {
    "bare": bare,
    "file": rate_limit(LIMIT, key="ip")(bare),
    "memory": rate_limit(LIMIT, key="ip", store="memory")(bare),
    "peer": ratelimit(rate=LIMIT, key="ip")(bare),
    "hundred": rate_limit("100/24h")(bare),
}
# One route, so that finding each view costs the same.
urlpatterns = [path("<name>", lambda request, name: VIEWS[name](request))]


def start_response(status: str, headers: object, error: object = None) -> Any:
    assert status == "200 OK", status


def microseconds_each(name: str, addresses: list[str]) -> float:
    environ = {"REQUEST_METHOD": "GET", "PATH_INFO": f"/{name}", "HTTP_HOST": "127.0.0.1", "wsgi.input": io.BytesIO()}
    start = time.process_time()
    for address in addresses:
        application({**environ, "REMOTE_ADDR": address}, start_response).close()
    return (time.process_time() - start) / len(addresses) * 1e6


def main(passes: int) -> None:
    """Prints each view's time in each turn. Turns are short, so that the machine's drift falls on all alike."""
    addresses = [f"10.0.{number // 256}.{number % 256}" for number in range(CLIENTS)]
    times: dict[str, list[float]] = {name: [] for name in ("bare", "file", "memory", "peer")}
    for name in times:
        microseconds_each(name, addresses)
    for start in list(range(0, CLIENTS, TURN)) * passes:
        for name in times:
            times[name].append(microseconds_each(name, addresses[start : start + TURN]))
    print(json.dumps(times))


if __name__ == "__main__":
    main(int(sys.argv[1]))
