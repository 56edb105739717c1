import os
import sys
from pathlib import Path
from wsgiref.simple_server import make_server

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import HttpRequest, HttpResponse
from django.urls import path
from options import limit
from weirgate import Limiter
from weirgate.django import rate_limit

settings.configure(
    ALLOWED_HOSTS=["127.0.0.1"],
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes"],
    ROOT_URLCONF=__name__,
    MIDDLEWARE=["weirgate.django.RateLimitMiddleware"],
    WEIRGATE=limit(9),
)
application = get_wsgi_application()

# REST framework reads the settings when it is imported.
from rest_framework.views import APIView  # noqa: E402
from weirgate.rest_framework import throttle  # noqa: E402

if lines := os.getenv("REQUESTS"):
    limiter = Limiter(policy=os.environ["POLICY"], store=os.environ["POLICY_STORE"])
    decisions = [limiter.check(**dict(pair.split("=") for pair in line.split())) for line in lines.splitlines()]
    Path(os.environ["TICKETS"]).write_text(" ".join(decision.ticket or "" for decision in decisions))

PLAIN = Limiter(**limit(3))


@rate_limit(**limit(1))
def route(request: HttpRequest) -> HttpResponse:
    return HttpResponse()


class Throttled(APIView):
    throttle_classes = (throttle(**limit(2), name="uploads"),)

    def get(self, request: HttpRequest) -> HttpResponse:
        return HttpResponse()


def handler500(request: HttpRequest) -> HttpResponse:
    return HttpResponse(str(sys.exception()), status=500)


urlpatterns = [
    path("", lambda request: HttpResponse()),
    path("route", route),
    path("throttle", Throttled.as_view()),
    path("plain", lambda request: HttpResponse(status=200 if PLAIN.check(request.META["REMOTE_ADDR"]) else 429)),
]
make_server("127.0.0.1", int(os.environ["PORT"]), application).serve_forever()
