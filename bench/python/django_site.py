"""One Django view, bare and behind each limiter. Run it to time requests through the WSGI handler, or serve it.

Any arguments after the first name the views to time.
"""

import io
import sys
from typing import Any

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import path
from in_turns import print_times

# django-ratelimit's default cache stops limiting past 300 keys.
CACHE = {"BACKEND": "django.core.cache.backends.locmem.LocMemCache", "OPTIONS": {"MAX_ENTRIES": 1_000_000}}
LIMIT = "1000000/h"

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


def serve(name: str, addresses: list[str]) -> None:
    environ = {"REQUEST_METHOD": "GET", "PATH_INFO": f"/{name}", "HTTP_HOST": "127.0.0.1", "wsgi.input": io.BytesIO()}
    for address in addresses:
        application({**environ, "REMOTE_ADDR": address}, start_response).close()


if __name__ == "__main__":
    print_times(sys.argv[2:] or ("bare", "file", "memory", "peer"), serve)
