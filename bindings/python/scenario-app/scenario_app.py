"""The Django application of bindings/scenarios."""

import asyncio
import os
import threading
from typing import Any

from django.conf import settings
from django.core.asgi import get_asgi_application as asgi
from django.core.wsgi import get_wsgi_application as wsgi
from django.http import HttpRequest, JsonResponse
from django.urls import path
from django.views import View

from weirgate.django import rate_limit

__all__ = ["asgi", "wsgi"]

settings.configure(
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF=__name__,
    MIDDLEWARE=["weirgate.django.RateLimitMiddleware"],
    WEIRGATE={
        "policy": os.environ["POLICY"],
        "store": os.environ.get("STORE"),
        "attributes": lambda request: {name: request.headers.get(f"X-{name}") for name in ("user", "tier", "cost")},
        "skip": lambda request: "X-Skip" in request.headers,
    },
)

held: list[HttpRequest] = []
released = threading.Event()


def answer(body: object = None, status: int = 200) -> JsonResponse:
    return JsonResponse(body, status=status, safe=False, headers={"X-Handled": str(os.getpid())})


def by_policy(request: Any, name: str) -> JsonResponse:
    decision = request.rate_limit
    if "tokens" in request.GET:
        decision.settle(tokens=int(request.GET["tokens"]))
    return answer({"degraded": decision.degraded, "remaining": decision.remaining}, int(request.GET.get("status", 200)))


async def hold(request: HttpRequest) -> JsonResponse:
    held.append(request)
    await asyncio.to_thread(released.wait)
    return answer()


def release(request: HttpRequest) -> JsonResponse:
    released.set()
    return answer()


def throw(request: HttpRequest) -> JsonResponse:
    raise RuntimeError("as asked")


@rate_limit("2/minute")
class Inline(View):
    def get(self, request: HttpRequest) -> JsonResponse:
        return answer()


@rate_limit("2/minute")
async def inline(request: HttpRequest) -> JsonResponse:
    return answer()


def plain(request: HttpRequest) -> JsonResponse:
    return answer()


urlpatterns = [
    path("p/<name>", by_policy),
    path("hold", hold),
    path("held", lambda request: answer(len(held))),
    path("release", release),
    path("throw", throw),
    path("inline/a", Inline.as_view()),
    path("inline/b", inline),
    path("named/a", rate_limit("2/minute", name="pair")(plain)),
    path("named/b", rate_limit("2/minute", name="pair")(plain)),
    path("stacked", rate_limit("10/minute", name="route")(plain)),
    path("hundred", rate_limit("100/24h", name="hundred")(plain)),
]
