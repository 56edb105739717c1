"""Who is counted, what a policy sees, and what the client is told."""

import types

import pytest
from django.contrib.auth.models import User
from django.core.cache import cache
from django.core.exceptions import ImproperlyConfigured
from django.core.wsgi import get_wsgi_application
from django.db import connection
from django.http import HttpResponse
from django.test import Client, RequestFactory
from django.test.utils import CaptureQueriesContext
from django.utils.functional import SimpleLazyObject
from servers import eventually
from sites import MIDDLEWARE, SIGN_IN, AsgiClient, ok, ok_async, site, statuses

from weirgate import InputError, PanicError
from weirgate.django import metrics, rate_limit

both_servers = pytest.mark.parametrize("client", [Client, AsgiClient])


@both_servers
def test_the_key_is_the_signed_in_user_or_else_the_address(client, users):
    with site(ok_async, [*SIGN_IN, MIDDLEWARE], client, {"limit": "1/hour"}) as client:
        assert statuses(client, "/ /") == [200, 429]
        for user in users:
            client.force_login(user)
            assert statuses(client, "/ /") == [200, 429]


@both_servers
def test_a_plain_function_may_use_the_database(client, users):
    def attributes(request):
        return {"tier": User.objects.get(pk=request.user.pk).username}

    view = rate_limit("1/hour", tiers={"ann": "7x"}, attributes=attributes)(ok_async)
    with site(view, SIGN_IN, client) as client:
        client.force_login(users[0])
        assert client.get("/").json() == {"remaining": 6}


def test_a_limit_by_address_does_not_look_up_the_user():
    request = RequestFactory().get("/")
    request.user = SimpleLazyObject(pytest.fail)
    assert rate_limit(key="ip")(ok)(request).status_code == 200


def greet(request):
    return HttpResponse(f"Hello, {request.user}")


@both_servers
def test_only_a_page_that_uses_the_user_varies_by_cookie(client, users):
    views = {"public": rate_limit()(ok), "own": rate_limit()(greet)}
    with site(views, [*SIGN_IN, MIDDLEWARE], client) as client:
        for _ in ("anonymous", "signed in"):
            assert [client.get(path).get("Vary") for path in ("/public", "/own")] == [None, "Cookie"]
            client.force_login(users[0])


@both_servers
def test_a_cache_never_serves_one_users_page_to_another(client, users):
    cache.clear()
    caching = "django.middleware.cache.{}CacheMiddleware".format
    with site(greet, [caching("Update"), *SIGN_IN, MIDDLEWARE, caching("FetchFrom")], client) as client:
        pages = [client.get("/").content]
        for user in users:
            client.force_login(user)
            pages.append(client.get("/").content)
    assert pages == [b"Hello, AnonymousUser", b"Hello, ann", b"Hello, bob"]


def test_the_view_does_not_look_up_the_user_again(users):
    with site(greet, [*SIGN_IN, MIDDLEWARE]) as client:
        client.force_login(users[0])
        with CaptureQueriesContext(connection) as queries:
            assert client.get("/").content == b"Hello, ann"
    assert len(queries) == 1


def test_middleware_that_would_miss_the_user_stops_start_up():
    with site(ok, [MIDDLEWARE, *SIGN_IN]), pytest.raises(ImproperlyConfigured, match="list it after"):
        get_wsgi_application()
    with site(ok, [MIDDLEWARE, *SIGN_IN], weirgate={"KEY": "ip"}) as client:
        assert client.get("/").json() == {"remaining": 99}
        assert "weirgate_" in metrics()


async def has_pass(request):
    return "pass" in request.GET


async def by_query(request):
    return types.MappingProxyType({"user": request.GET.get("as"), "cost": request.GET.get("cost")})


@both_servers
@pytest.mark.parametrize("skip", [has_pass, lambda request: has_pass(request), f"{__name__}.has_pass"])
def test_functions_may_be_async(client, skip):
    with site(ok, [MIDDLEWARE], client, {"limit": "2/hour", "skip": skip, "attributes": by_query}) as client:
        assert statuses(client, "/?as=a&cost=2 /?as=a /?as=b") == [200, 429, 200]
        assert client.get("/?as=a&pass").json() == {"remaining": None}


@both_servers
def test_a_handler_answers_a_refusal(client):
    def handler(request, decision):
        return HttpResponse(f"{request.path} {decision.denied_by}", status=420)

    with site(ok, [MIDDLEWARE], client, {"limit": "1/hour", "name": "site", "handler": handler}) as client:
        refused = [client.get("/a") for _ in range(2)][1]
    assert (refused.status_code, refused.content, refused.has_header("Retry-After")) == (420, b"/a ['site']", True)


@pytest.mark.parametrize(
    ("returned", "error"), [("ann", InputError), ({1: 2}, InputError), ({"weirgate_panic": 1}, PanicError)]
)
def test_bad_attributes_never_reach_the_view(returned, error):
    with pytest.raises(error):
        rate_limit(attributes=lambda request: returned)(pytest.fail)(RequestFactory().get("/"))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [200, 429, 429]),
        ({"REST_FRAMEWORK": {"NUM_PROXIES": 1}}, [200, 200, 429]),
        ({"REST_FRAMEWORK": {"NUM_PROXIES": 1}, "weirgate": {"trusted_proxies": ["10.0.0.0/8"]}}, [200, 429, 429]),
    ],
)
def test_forwarded_addresses_count_only_from_trusted_proxies(settings, expected):
    with site(rate_limit("1/hour")(ok), **settings) as client:
        forwarded = ["192.0.2.1", "192.0.2.2", "192.0.2.3, 192.0.2.1"]
        assert [client.get("/", headers={"X-Forwarded-For": value}).status_code for value in forwarded] == expected


@both_servers
def test_a_path_is_decoded_once(client):
    rule = {"limit": "1/hour", "match": {"path": "/files/{name}"}, "key": "path.name"}
    with site(ok, [MIDDLEWARE], client, rule) as client:
        assert statuses(client, "/files/a /files/%61 /files/%2561 /files/a%3Fb /files/a%23") == [
            200,
            429,
            200,
            200,
            200,
        ]


@pytest.mark.parametrize("path", ["/login", "/shop/login"])
def test_a_path_is_matched_with_or_without_the_script_name_and_a_query_by_its_bytes(path):
    view = rate_limit("1/hour", match={"path": path}, key="query.name")(ok)
    queries = ["name=%C3%A9", "name=é".encode().decode("latin-1"), "name=e"]
    requests = [RequestFactory().get("/login", SCRIPT_NAME="/shop", QUERY_STRING=query) for query in queries]
    assert [view(request).status_code for request in requests] == [200, 429, 200]


def test_a_reload_can_read_a_new_header(tmp_path):
    policy = tmp_path / "policy.yaml"
    policy.write_text("rules: [{name: site, limit: 1000000/s}]")
    with site(ok, [MIDDLEWARE], weirgate={"policy": policy}) as client:
        assert client.post("/", "{}", "application/json").status_code == 200
        policy.write_text("rules: [{name: json, match: {header.content-type: application/json}, limit: 0/s}]")
        eventually(lambda: client.post("/", "{}", "application/json").status_code == 429)
        assert client.get("/").status_code == 200


def test_headers_are_fresh_on_a_reused_response_and_keep_what_it_exposes():
    reused = HttpResponse(headers={"Access-Control-Expose-Headers": "X-Total"})
    with site(lambda request: reused, [MIDDLEWARE], weirgate={"limit": "5/hour"}) as client:
        assert [client.get("/")["x-ratelimit-remaining"] for _ in range(2)] == ["4", "3"]
    exposed = reused["Access-Control-Expose-Headers"].split(", ")
    assert (exposed[0], exposed.count("X-RateLimit-Limit")) == ("X-Total", 1)
    assert ("X-RateLimit-Limit", "5") in list(reused.items())


def test_a_view_settles_and_sees_every_limit_that_it_passed():
    @rate_limit("9/hour")
    def view(request):
        request.rate_limit.settle(tokens=600)
        return HttpResponse(f"{[limit.remaining for limit in request.rate_limit.limits]}")

    with site(view, [MIDDLEWARE], weirgate={"limit": "1000/240h", "cost": "tokens", "estimate": 100}) as client:
        assert [client.get("/").content for _ in range(2)] == [b"[900, 8]", b"[300, 7]"]
