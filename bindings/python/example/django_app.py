"""A whole Django application. Serve it with `gunicorn --workers 4 django_app:application`."""

from typing import Any

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import JsonResponse
from django.urls import path

from weirgate.django import rate_limit

settings.configure(
    ALLOWED_HOSTS=["127.0.0.1", "localhost"],
    ROOT_URLCONF=__name__,
    MIDDLEWARE=["weirgate.django.RateLimitMiddleware"],
    WEIRGATE={"limit": "100/minute"},
)


@rate_limit("3/hour", key="ip", degrade=2)
def search(request: Any) -> JsonResponse:
    """Past three searches, two more get a cheaper answer. The sixth is refused."""
    return JsonResponse({"results": "cached" if request.rate_limit.degraded else "fresh"})


urlpatterns = [path("search", search)]
application = get_wsgi_application()
