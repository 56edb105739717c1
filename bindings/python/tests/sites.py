"""Serves views through Django's real handlers."""

import asyncio
import contextlib
import types

from asgi_client import send
from django.core.asgi import get_asgi_application
from django.http import JsonResponse
from django.test import AsyncClient, Client, override_settings
from django.urls import re_path

MIDDLEWARE = "weirgate.django.RateLimitMiddleware"
SIGN_IN = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
]


class AsgiClient(AsyncClient):
    """Django's ASGI client, for a test that is not async."""

    def generic(self, *args, **kwargs):
        return asyncio.run(super().generic(*args, **kwargs))

    def get(self, path, **kwargs):
        return self.generic("GET", path, **kwargs)

    def post(self, path, data=b"", content_type="text/plain", **kwargs):
        return self.generic("POST", path, data, content_type, **kwargs)


class AsgiServer:
    """Goes through the handler that servers use, which spreads a request over other tasks and threads."""

    def __init__(self, raise_request_exception):
        self.application = get_asgi_application()

    def get(self, path):
        return send(self.application, path)[0]


@contextlib.contextmanager
def site(views, middleware=(), client=Client, weirgate=None, **settings):
    """`views` is one view for every path, or views by the start of their paths."""
    urls = types.ModuleType("urls")
    views = views if isinstance(views, dict) else {"": views}
    urls.urlpatterns = [re_path(f"^{start}", view) for start, view in views.items()]
    weirgate = {"store": "memory", **(weirgate or {})}
    with override_settings(ROOT_URLCONF=urls, MIDDLEWARE=list(middleware), WEIRGATE=weirgate, **settings):
        yield client(raise_request_exception=False)


def statuses(client, paths, **kwargs):
    return [client.get(path, **kwargs).status_code for path in paths.split()]


def ok(request):
    return JsonResponse({"remaining": request.rate_limit.remaining}, status=int(request.GET.get("status", 200)))


async def ok_async(request):
    return ok(request)
