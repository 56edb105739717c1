"""The decorator on each kind of view."""

import functools

import pytest
from asgiref.sync import markcoroutinefunction
from django.core.exceptions import ImproperlyConfigured
from django.http import HttpResponse
from django.test import Client, RequestFactory, override_settings
from django.utils.decorators import method_decorator
from django.views import View
from sites import AsgiClient, ok, ok_async, site, statuses

from weirgate import Limiter, OptionError
from weirgate.django import rate_limit

both_servers = pytest.mark.parametrize("client", [Client, AsgiClient])


class Sync(View):
    def get(self, request):
        return ok(request)


class Async(View):
    async def get(self, request):
        return ok(request)


def on_class(limit, view):
    return limit(view).as_view()


def on_as_view(limit, view):
    return limit(view.as_view())


def on_handler(limit, view):
    view.get = limit(view.get)
    return view.as_view()


def on_dispatch(limit, view):
    view.dispatch = limit(view.dispatch)
    return view.as_view()


def through_method_decorator(limit, view):
    return method_decorator(limit, name="dispatch")(view).as_view()


def other_decorator(view):
    return functools.wraps(view)(lambda *args, **kwargs: view(*args, **kwargs))


def among_method_decorators(limit, view):
    method_decorator([other_decorator, limit, other_decorator], name="get")(view)
    # Before Django 5.2, `method_decorator` hides that a method is async, whatever the decorator.
    if issubclass(view, Async):
        markcoroutinefunction(view.get)
    return view.as_view()


@both_servers
@pytest.mark.parametrize("base", [Sync, Async])
@pytest.mark.parametrize(
    "apply", [on_class, on_as_view, on_handler, on_dispatch, through_method_decorator, among_method_decorators]
)
def test_each_class_has_its_own_count(client, base, apply):
    views = {name: apply(rate_limit("1/hour"), type(name, (base,), {})) for name in "ab"}
    with site(views, client=client) as client:
        assert client.get("/a").json() == {"remaining": 0}
        assert statuses(client, "/b /a /b") == [200, 429, 429]


@both_servers
@pytest.mark.parametrize("view", [ok, ok_async])
def test_a_function_is_limited_and_named(client, view):
    with site(rate_limit("1/hour")(view), client=client) as client:
        allowed, refused = client.get("/"), client.get("/")
    assert allowed["RateLimit-Policy"].startswith(f'"sites.{view.__name__}')
    assert (allowed["X-RateLimit-Remaining"], allowed.has_header("Retry-After")) == ("0", False)
    assert (refused.status_code, refused["Content-Type"]) == (429, "application/problem+json")
    assert 3500 < int(refused["Retry-After"]) <= 3600


def test_subclasses_of_a_limited_class_count_apart():
    base = rate_limit("1/hour")(type("Base", (View,), {}))
    views = {name: type(name, (base,), {"get": kind.get}).as_view() for name, kind in {"a": Sync, "b": Async}.items()}
    with site(views) as client:
        assert statuses(client, "/a /b /a /b") == [200, 200, 429, 429]


@pytest.mark.parametrize("outer", ["3/hour", "5/hour"])
def test_stacked_limits_are_each_charged_once(outer):
    with site(rate_limit(outer)(rate_limit("3/hour")(ok))) as client:
        first = client.get("/")
        assert (first.json(), first["RateLimit"].count(";r=")) == ({"remaining": 2}, 2)
        assert statuses(client, "/ / /") == [200, 200, 429]


def test_the_delays_of_stacked_limits_are_each_waited_once_and_add_up(monkeypatch):
    waits = []
    monkeypatch.setattr("time.sleep", waits.append)
    outer, inner = (rate_limit(rate, algorithm="leaky_bucket", queue=2) for rate in ("1/hour", "2/hour"))
    with site(outer(inner(lambda request: HttpResponse(request.rate_limit.delay_ms)))) as client:
        delays = [int(client.get("/").content) for _ in range(2)]
    assert waits == pytest.approx([3600, 1800], abs=600)
    assert delays == [0, round(sum(waits) * 1000)]


@both_servers
@pytest.mark.parametrize(
    "view",
    [
        lambda request: rate_limit("9/hour", skip=lambda request: False)(ok)(request),
        lambda request, limit=rate_limit("9/hour"): limit(Sync.as_view())(request),  # noqa: B008
        lambda request: HttpResponse(Limiter("9/hour").check("ann").remaining),
    ],
)
def test_a_limiter_that_is_made_for_each_request_is_an_error(client, view):
    with site(view, client=client) as client:
        assert client.get("/").status_code == 200
        client.raise_request_exception = True
        with pytest.raises(OptionError, match=r"\(\) is called inside a request handler"):
            client.get("/")


def test_a_limiter_that_is_made_on_first_use_is_no_error():
    limiter = functools.cache(lambda name: Limiter("2/hour"))
    with site(lambda request: HttpResponse(limiter(request.path).check(request.path).remaining)) as client:
        assert [client.get(path).content for path in ("/a", "/b", "/a")] == [b"1", b"1", b"0"]


def test_views_of_one_name_count_apart():
    views = {"a": Sync.as_view(), "b": Sync.as_view(), "c": lambda it: ok(it), "d": lambda it: ok(it)}
    limit = rate_limit("1/hour")
    with site({start: limit(view) for start, view in views.items()}) as client:
        assert statuses(client, "/a /b /c /d /a /b /c /d") == [200] * 4 + [429] * 4


def test_one_request_object_can_be_sent_again():
    view, request = rate_limit("2/hour")(ok), RequestFactory().get("/")
    assert [view(request=request).status_code for _ in range(3)] == [200, 200, 429]
    assert len(request.rate_limit.limits) == 1


def test_arguments_and_markers_pass_through():
    def view(request, year, *, slug):
        return HttpResponse(f"{year} {slug}")

    view.csrf_exempt = True
    limited = rate_limit()(view)
    assert (limited.csrf_exempt, limited.__name__) == (True, "view")
    assert limited(RequestFactory().get("/"), 2027, slug="a").content == b"2027 a"


def test_only_the_named_methods_count():
    with site(rate_limit("1/hour", method=("POST", "PUT"))(ok)) as client:
        assert [send("/").status_code for send in (client.post, client.get, client.put)] == [200, 200, 429]


@pytest.mark.parametrize(
    ("decorate", "message"),
    [
        (lambda: rate_limit("1/fortnight")(ok), r"sites\.ok.*option `limit`"),
        (lambda: method_decorator(rate_limit("1/fortnight"))(Sync.get), "option `limit`"),
        (lambda: rate_limit(ok), "takes a rate"),
        (lambda: rate_limit(key=lambda group, request: 1), "option `key`.*`attributes`"),
        (lambda: rate_limit(key="usr")(ok), "usr"),
        (lambda: rate_limit(skip="sites.absent")(ok), "option `skip`"),
        (lambda: rate_limit(attributes=["org"])(ok), "`attribute_names`"),
        (lambda: rate_limit(was_successful=ok_async)(ok), "cannot be async"),
        (lambda: rate_limit(method="GET", match={"path": "/"}), "not both"),
        (lambda: rate_limit()(dict), "not a view"),
    ],
)
def test_a_mistake_fails_at_import(decorate, message):
    with pytest.raises(ImproperlyConfigured, match=message):
        decorate()


def test_one_setting_switches_a_decorated_view_off():
    view = rate_limit("0/s", attributes=lambda request: 1 / 0)(ok)
    with override_settings(WEIRGATE={"testing": "off"}):
        response = view(RequestFactory().get("/"))
    assert (response.status_code, response.has_header("RateLimit")) == (200, False)


def test_a_view_takes_its_store_and_proxies_from_the_sites_policy(tmp_path):
    policy = tmp_path / "policy.yaml"
    policy.write_text("{store: 'file:counts', trusted_proxies: [127.0.0.1], rules: [{name: site, limit: 0/s}]}")
    with site(rate_limit("1/hour")(ok), weirgate={"policy": policy, "store": None}) as client:
        sent = [client.get("/", headers={"X-Forwarded-For": f"192.0.2.{host}"}) for host in (1, 2, 1)]
    assert [response.status_code for response in sent] == [200, 200, 429]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["counts", "policy.yaml"]
