import importlib
import types

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.test import RequestFactory
from rest_framework.authentication import BaseAuthentication
from rest_framework.decorators import api_view, authentication_classes
from rest_framework.exceptions import NotFound
from rest_framework.response import Response
from rest_framework.views import APIView
from sites import MIDDLEWARE, site, statuses

from weirgate.django import rate_limit
from weirgate.rest_framework import AnonRateThrottle, RateLimitThrottle, ScopedRateThrottle, UserRateThrottle, throttle


class ByQuery(BaseAuthentication):
    def authenticate(self, request):
        name = request.query_params.get("as")
        return name and (types.SimpleNamespace(pk=name, is_authenticated=True), None)


class Api(APIView):
    authentication_classes = (ByQuery,)

    def get(self, request):
        if "raise" in request.query_params:
            raise {"404": NotFound, "500": KeyError}[request.query_params["raise"]]
        return Response({"remaining": request.rate_limit.remaining if hasattr(request, "rate_limit") else None})


def api(*throttles, **members):
    return type("Api", (Api,), {"throttle_classes": throttles, **members}).as_view()


def test_a_throttle_counts_the_user_that_rest_framework_signed_in():
    class Hourly(RateLimitThrottle):
        rate = "1/hour"

    with site({"a": api(Hourly), "b": api(Hourly)}) as client:
        allowed, refused = client.get("/a?as=ann"), client.get("/b?as=ann")
        assert statuses(client, "/a?as=bob /a /b") == [200, 200, 429]
    assert (allowed.json(), allowed["X-RateLimit-Limit"]) == ({"remaining": 0}, "1")
    assert (refused.status_code, refused["X-RateLimit-Remaining"]) == (429, "0")
    assert f"available in {refused['Retry-After']} seconds" in refused.json()["detail"]


def test_a_refusal_uses_up_no_later_throttle():
    tight, loose = throttle("1/hour", name="tight"), throttle("5/hour", name="loose")
    with site({"a": api(tight, loose), "b": api(loose)}) as client:
        assert client.get("/a")["RateLimit"].count(";r=") == 2
        assert statuses(client, "/a /a") == [429, 429]
        assert client.get("/b").json() == {"remaining": 3}


def test_the_usual_scopes_read_the_usual_setting():
    rates = {"DEFAULT_THROTTLE_RATES": {"anon": "1/hour", "user": "2/hour", "uploads": "1/min", "free": None}}
    views = {
        "anon": api(AnonRateThrottle),
        "user": api(UserRateThrottle),
        **{scope: api(ScopedRateThrottle, throttle_scope=scope) for scope in ("uploads", "free", "absent")},
        "none": api(ScopedRateThrottle),
    }
    with site(views, REST_FRAMEWORK=rates) as client:
        assert statuses(client, "/anon /anon /anon?as=a /anon?as=a") == [200, 429, 200, 200]
        assert statuses(client, "/user?as=a /user?as=a /user?as=a /user") == [200, 200, 429, 200]
        assert statuses(client, "/uploads /uploads /free /free /none /absent") == [200, 429, 200, 200, 200, 500]


def test_the_base_throttle_applies_the_sites_setting_but_never_twice():
    setting = {"limit": "1/hour", "block": [{"user": "eve"}]}
    with site(api(RateLimitThrottle), weirgate=setting) as client:
        assert statuses(client, "/ / /?as=eve") == [200, 429, 403]
    with site({}, [MIDDLEWARE]), pytest.raises(ImproperlyConfigured, match="both charge"):
        api(type("Again", (RateLimitThrottle,), {}))(RequestFactory().get("/"))


def test_a_throttle_learns_the_outcome_and_frees_its_slot():
    with site(api(throttle(concurrency=1, name="slots"), throttle("2/hour", count="failures", name="bad"))) as client:
        assert statuses(client, "/ / / /?raise=500 /?raise=404 /") == [200, 200, 200, 500, 404, 429]


def test_a_handler_answers_a_refusal():
    with site(api(throttle("0/s", name="none", handler=lambda request, decision: Response("no", 420)))) as client:
        refused = client.get("/")
    assert (refused.status_code, refused.json(), refused["X-RateLimit-Limit"]) == (420, "no", "0")


def test_the_decorator_works_on_handlers():
    @api_view()
    @authentication_classes([ByQuery])
    @rate_limit("1/hour")
    def function(request):
        return Response(request.rate_limit.remaining)

    with site({"a": function, "b": api(get=rate_limit("1/hour")(Api.get))}) as client:
        assert statuses(client, "/a?as=ann /a?as=bob /a?as=ann") == [200, 200, 429]
        assert statuses(client, "/b?as=ann /b?as=bob /b?as=ann") == [200, 200, 429]


@pytest.mark.parametrize("view", [lambda: type("Own", (Api,), {}), api, lambda: api_view()(lambda request: None)])
def test_the_decorator_refuses_to_run_before_sign_in(view):
    with pytest.raises(ImproperlyConfigured, match="before REST framework signs in"):
        rate_limit("1/hour")(view())
    assert callable(rate_limit("1/hour", key="ip")(view()))


def test_a_bad_rate_fails_at_import():
    with pytest.raises(ImproperlyConfigured, match="option `limit`"):
        type("Bad", (RateLimitThrottle,), {"rate": "often"})
    module = importlib.util.find_spec("weirgate.rest_framework")
    rates = {"DEFAULT_THROTTLE_RATES": {"user": "often"}}
    with site({}, REST_FRAMEWORK=rates), pytest.raises(ImproperlyConfigured, match=r"RATES\['user'\]"):
        module.loader.exec_module(importlib.util.module_from_spec(module))
