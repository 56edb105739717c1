"""Guessing passwords."""

import base64
from pathlib import Path
from urllib.parse import urlencode

import pytest
from asgi_client import statuses as asgi_statuses
from asgiref.sync import sync_to_async
from django.contrib.auth import authenticate
from django.contrib.auth.models import User
from django.contrib.auth.views import LoginView
from django.core.asgi import get_asgi_application
from django.http import HttpResponse
from django.test import Client
from fastapi import FastAPI, Request
from fastapi.responses import RedirectResponse
from rest_framework.authentication import BasicAuthentication
from rest_framework.response import Response
from rest_framework.views import APIView
from sites import MIDDLEWARE, SIGN_IN, AsgiClient, site, statuses
from starlette.authentication import AuthCredentials, AuthenticationBackend, SimpleUser
from starlette.middleware.authentication import AuthenticationMiddleware

from weirgate.asgi import RateLimitMiddleware
from weirgate.django import rate_limit
from weirgate.rest_framework import AnonRateThrottle, UserRateThrottle

both_servers = pytest.mark.parametrize("client", [Client, AsgiClient])
LOGIN_POLICY = Path(__file__).parents[3] / "examples/policies/login.yaml"


@pytest.fixture
def checked(users, monkeypatch):
    """The passwords that have been checked."""
    passwords, check = [], User.check_password
    monkeypatch.setattr(User, "check_password", lambda user, raw: passwords.append(raw) or check(user, raw))
    return passwords


def sign_in(client, *passwords, username="ann"):
    forms = [urlencode({"username": username, "password": password}) for password in passwords]
    return [client.post("/login", form, "application/x-www-form-urlencoded").status_code for form in forms]


def basic(password):
    return {"Authorization": "Basic " + base64.b64encode(f"ann:{password}".encode()).decode()}


@both_servers
def test_the_manuals_line_limits_wrong_passwords_and_then_checks_none(client, checked):
    @rate_limit("5/15m", key="ip", method="POST", count="failures")
    class Login(LoginView):
        pass

    with site(Login.as_view(), SIGN_IN, client) as client:
        assert sign_in(client, *["secret"] * 6) == [302] * 6
        assert sign_in(client, *["wrong"] * 6, "secret") == [200] * 5 + [429] * 2
        assert client.get("/login").status_code == 200
    assert checked == ["secret"] * 6 + ["wrong"] * 5


@both_servers
def test_only_signing_in_clears_an_accounts_failures(client, users):
    setting = {"policy": LOGIN_POLICY, "attributes": lambda request: {"account": request.POST.get("username")}}
    with site(LoginView.as_view(), [*SIGN_IN, MIDDLEWARE], client, setting) as client:
        assert sign_in(client, *["wrong"] * 4, "secret") == [200] * 4 + [302]
        # The form refuses an empty password itself, and answers 200 with no signal.
        assert sign_in(client, *["wrong"] * 4, "", "wrong", "secret") == [200] * 6 + [429]


@both_servers
@pytest.mark.parametrize("account", [{"$ne": None}, ["ann"]])
def test_an_account_that_is_not_one_value_is_the_clients_mistake(client, account):
    limit = rate_limit("5/15m", key="account", attributes=lambda _: {"account": account})
    with site(limit(lambda _: HttpResponse()), client=client) as client:
        assert statuses(client, "/") == [400]


def own_form(request):
    return HttpResponse(authenticate(username="ann", password=request.GET["password"]))


async def own_async_form(request):
    return await sync_to_async(own_form)(request)


@both_servers
@pytest.mark.parametrize("view", [own_form, own_async_form])
def test_a_view_need_not_give_its_request_to_authenticate(client, view, users):
    with site(rate_limit("1/hour", count="failures")(view), client=client) as client:
        assert statuses(client, "/?password=secret /?password=wrong /?password=secret") == [200, 200, 429]


def test_the_applications_verdict_wins_over_the_signal(users):
    with site(rate_limit("1/hour", count="failures", was_successful=lambda *_: True)(own_form)) as client:
        assert statuses(client, "/?password=wrong /?password=wrong") == [200, 200]


def test_asgi_middleware_around_django_hears_its_signals(users):
    with site(own_form):
        app = RateLimitMiddleware(get_asgi_application(), "1/hour", count="failures")
        assert asgi_statuses(app, "/?password=secret /?password=wrong /?password=secret") == [200, 200, 429]


class Private(APIView):
    authentication_classes = (BasicAuthentication,)

    def get(self, request):
        return Response()


def guess(client, *passwords):
    return [client.get("/", headers=basic(password)).status_code for password in passwords]


def test_the_middleware_refuses_before_rest_framework_checks_a_password(checked):
    with site(Private.as_view(), [MIDDLEWARE], weirgate={"limit": "2/hour"}) as client:
        assert guess(client, "a", "b", "c", "secret") == [401, 401, 429, 429]
    assert checked == ["a", "b"]


@pytest.mark.parametrize("throttle", [UserRateThrottle, AnonRateThrottle])
def test_a_throttle_counts_wrong_passwords_and_then_refuses_the_right_one_too(throttle, users):
    rates = {"DEFAULT_THROTTLE_RATES": {"user": "2/hour", "anon": "2/hour"}}
    with site(Private.as_view(throttle_classes=[throttle]), REST_FRAMEWORK=rates) as client:
        assert guess(client, "secret", "a", "b") == [200, 401, 401]
        wrong, right = (client.get("/", headers=basic(password)) for password in ("c", "secret"))
        assert client.get("/", headers=basic("secret"), REMOTE_ADDR="192.0.2.1").status_code == 200
    assert (wrong.status_code, right.status_code, wrong.headers.keys()) == (429, 429, right.headers.keys())


@pytest.mark.parametrize("is_async", [False, True])
def test_an_asgi_handler_says_that_a_sign_in_failed(is_async):
    app = FastAPI()
    app.add_middleware(RateLimitMiddleware, limit="1/hour", key="ip", count="failures")

    def login(request: Request, password: str):
        assert request.state.rate_limit.settle(success=password == "secret")
        return RedirectResponse("/", 303)

    async def async_login(request: Request, password: str):
        assert await request.state.rate_limit.asettle(success=password == "secret")
        return RedirectResponse("/", 303)

    app.get("/")(async_login if is_async else login)
    assert asgi_statuses(app, "/?password=secret /?password=wrong /?password=secret") == [303, 303, 429]


@pytest.mark.parametrize(("is_outside", "checks"), [(True, 2), (False, 4)])
def test_starlettes_authentication_gives_a_refused_address_no_answer(is_outside, checks):
    seen = []

    class Backend(AuthenticationBackend):
        async def authenticate(self, connection):
            seen.append(connection.headers["authorization"])
            return (AuthCredentials(), SimpleUser("ann")) if seen[-1] == basic("secret")["Authorization"] else None

    app = FastAPI()
    layers = [(RateLimitMiddleware, {"limit": "2/hour"}), (AuthenticationMiddleware, {"backend": Backend()})]
    for layer, options in reversed(layers) if is_outside else layers:
        app.add_middleware(layer, **options)
    sent = [asgi_statuses(app, "/docs", headers=basic(password))[0] for password in ("a", "b", "c", "secret")]
    assert (sent, len(seen)) == ([200, 200, 429, 429], checks)
