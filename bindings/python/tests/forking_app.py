"""Served by gunicorn. With --preload, the limiter is opened and used before the workers are forked."""

import os

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.test import RequestFactory
from django.urls import path

from weirgate.django import rate_limit

settings.configure(
    ALLOWED_HOSTS=["*"], ROOT_URLCONF=__name__, WEIRGATE={"store": os.environ["STORE"] or None, "store_timeout": "30s"}
)


@rate_limit("100/24h")
def limited(request):
    return HttpResponse(os.getpid())


urlpatterns = [path("limited", limited), path("pid", limited.__wrapped__)]
application = get_wsgi_application()
assert limited(RequestFactory().get("/", REMOTE_ADDR="192.0.2.1")).status_code == 200
