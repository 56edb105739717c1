"""The response to a refused request."""

from typing import Any

from django.http import HttpResponse, HttpResponseBase
from django.utils.cache import patch_vary_headers

from weirgate._native import PROBLEM_JSON, Decision, Engine


def finish_refusal(engine: Engine, request: Any, decision: Decision, own: Any = None) -> Any:
    """Makes the response, or gives the application's `own` the headers that let a browser read it."""
    status, headers, body = engine.refusal(decision, request.META.get("HTTP_ACCEPT"), request.META.get("HTTP_ORIGIN"))
    if own is None:
        return HttpResponse(body.encode(), status=status, headers=dict(headers))
    if isinstance(own, HttpResponseBase) and "Access-Control-Allow-Origin" not in own:
        for name, value in headers[1:]:
            if name == "Vary":
                patch_vary_headers(own, [value])
            else:
                own.setdefault(name, value)
    return own


def is_custom(engine: Engine, decision: Decision) -> bool:
    """Whether the policy's `refusal` replaces the usual response."""
    status, [(_, content_type), *_], _ = engine.refusal(decision, None, None)
    return (status, content_type) != (decision.status, PROBLEM_JSON)
