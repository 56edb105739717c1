"""Runs the manual's Python. A block goes to the first case that names a piece of its text."""

import asyncio
import contextlib
import os
import re
import shutil
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from typing import Annotated

import fastapi
import flask
import flask_login
import httpx
import manual
import pytest
import requests
from aiohttp import test_utils, web
from asgi_client import send
from django.contrib.auth.tokens import default_token_generator
from django.contrib.auth.views import LoginView, PasswordResetConfirmView
from django.http import HttpResponse, JsonResponse
from django.utils.http import urlsafe_base64_encode
from django.views import View
from rest_framework.views import APIView
from servers import eventually
from sites import MIDDLEWARE, SIGN_IN, ok, site

import weirgate
from weirgate.django import rate_limit
from weirgate.fastapi import RateLimiter as FastApiLimiter
from weirgate.flask import RateLimiter as FlaskLimiter
from weirgate.requests import RetryAdapter

BLOCKS = manual.blocks()
CASES = {}
LIMIT, REMAINING = "X-RateLimit-Limit", "X-RateLimit-Remaining"


def case(piece):
    return lambda function: CASES.setdefault(piece, function)


def case_of(text):
    return next((piece for piece in CASES if piece in text), None)


# The suite llm-sdks runs the block that needs OpenAI's client.
@pytest.mark.parametrize("place", [place for place, text in BLOCKS.items() if "openai.OpenAI(" not in text])
def test_a_block(place, request, tmp_path, monkeypatch):
    text, piece = BLOCKS[place], case_of(BLOCKS[place])
    assert piece, "No case runs this block. Add one, or mark its fence with `fragment`."
    if "redis://" in text:
        store = f'"redis://127.0.0.1:{request.getfixturevalue("redis_port")}", store_timeout="30s"'
        text = re.sub(r'"redis://[^"]*"', store, text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "*")

    def run(after="", **names):
        names["__name__"] = re.sub(r"\W", "_", place)
        exec(compile(text + after, place, "exec"), names)
        return SimpleNamespace(**names)

    CASES[piece](run, request)


def test_every_case_has_a_block():
    assert CASES.keys() - map(case_of, BLOCKS.values()) == set()


@contextlib.contextmanager
def reluctant_api():
    """Refuses every other request, from the first on. Gives its URL and the requests that it has had."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append(
                SimpleNamespace(headers=dict(self.headers), body=self.rfile.read(int(self.headers["Content-Length"])))
            )
            self.send_response(429 if len(seen) % 2 else 200)
            self.send_header("Retry-After", "0")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/", seen
        server.shutdown()


def statuses(count, ask):
    return [ask().status_code for _ in range(count)]


# Without a framework


@case("limiter.wait(")
def waiting(run, _):
    updated = []
    block = run(crm=SimpleNamespace(update=updated.append))
    for contact in range(12):
        block.sync_contact(contact)
    assert updated == list(range(12))


@case("RetryAdapter(limiter=")
def a_client_with_a_limiter(run, _):
    block = run(weirgate=weirgate, RetryAdapter=RetryAdapter, session=requests.Session())
    assert_session_retries(block.session)
    assert re.search(r'rule="crm".* 2$', block.limiter.metrics(), re.MULTILINE)


@case("RetryTransport")
def retrying_clients(run, _):
    block = run(httpx=httpx, requests=requests)
    with reluctant_api() as (url, _):
        assert block.client.post(url).status_code == 200
    if hasattr(block, "session"):
        assert_session_retries(block.session)


def assert_session_retries(session):
    session.mount("http://", session.get_adapter("https://"))
    with reluctant_api() as (url, _):
        assert session.post(url).status_code == 200


@case("limiter.check(")
def a_plain_limiter(run, _):
    decision = run().decision
    assert (decision.allowed, decision.remaining) == (True, 7)


@case("limiter.reset(account=")
def unlocking(run, _):
    limiter = weirgate.Limiter("1/hour", key="account", attribute_names=["account"])
    assert [limiter.check("ann@example.com").allowed for _ in range(2)] == [True, False]
    run(limiter=limiter, user=SimpleNamespace(email="ann@example.com"))
    assert limiter.check("ann@example.com")


@case("advance_clock")
def a_test(run, _):
    limiter = weirgate.Limiter("1/hour")
    test = run("    assert client.check('ann')", weirgate=weirgate, timedelta=timedelta).test_the_limit_ends
    assert limiter.check("ann")
    test(limiter)


@case("Webhook(")
def a_webhook(run, request):
    secret = "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWYw"
    request.getfixturevalue("monkeypatch").setenv("WEBHOOK_SECRET", secret)
    with reluctant_api() as (url, seen):
        seen.append("so that the event is accepted")
        limiter = weirgate.Limiter("1/month", name="api", notify={"at": ["100%"], "url": url, "secret": secret})
        assert limiter.check("ann")
        eventually(lambda: len(seen) == 2)
    assert run(os=os, request=seen[1]).event["data"]["client"] == "ann"


@case("aiohttp")
def another_framework(run, _):
    block = run()

    async def index(request):
        return web.Response()

    async def use():
        app = web.Application(middlewares=[block.rate_limit])
        app.router.add_get("/", index)
        async with test_utils.TestClient(test_utils.TestServer(app)) as client:
            found, absent = await client.get("/"), await client.get("/absent")
            block.limiter.ban("127.0.0.1")
            refused = await client.get("/")
            assert (found.status, found.headers[REMAINING]) == (200, "99")
            assert (absent.status, absent.headers[LIMIT]) == (404, "100")
            assert (refused.status, (await refused.json())["status"]) == (403, 403)

    asyncio.run(use())


# Django


@case('@rate_limit("100/hour", key="ip")')
def a_decorator(run, _):
    with site(run("def view(request): return ok(request)", rate_limit=rate_limit, ok=ok).view) as client:
        assert client.get("/").json() == {"remaining": 99}


@case("class Login(")
def a_function_and_a_class(run, request):
    request.getfixturevalue("users")
    block = run(View=View, LoginView=LoginView)
    with site({"search": block.search, "login": block.Login.as_view()}, SIGN_IN) as client:
        # The page leaves out the view's body, so what it would answer is an error.
        assert statuses(101, lambda: client.get("/search"))[99:] == [500, 429]
        assert statuses(6, lambda: client.post("/login", {"username": "ann", "password": "no"})).index(429) == 5


@case("MIDDLEWARE =")
def the_middleware(run, _):
    block = run()
    with site(ok, [SIGN_IN[0], *block.MIDDLEWARE[1:]], weirgate=block.WEIRGATE) as client:
        assert client.get("/").json() == {"remaining": 999}


@case('"policy": "login.yaml"')
def an_attribute_from_the_form(run, _):
    shutil.copy(manual.ROOT / "examples/policies/login.yaml", ".")
    with site(lambda request: HttpResponse(status=401), [MIDDLEWARE], weirgate=run().WEIRGATE) as client:
        assert statuses(6, lambda: client.post("/login", {"email": "ann@example.com"})) == [401] * 5 + [429]
        assert client.post("/login", {"email": "bob@example.com"}).status_code == 401


@case("throttle_classes")
def a_throttle(run, _):
    with site(
        run(
            "    def post(self, request): return HttpResponse()", APIView=APIView, HttpResponse=HttpResponse
        ).Upload.as_view()
    ) as client:
        assert client.post("/").headers[REMAINING] == "9"


@case("class ResetDone(")
def a_password_reset(run, request):
    user = request.getfixturevalue("django_user")
    view = run(PasswordResetConfirmView=PasswordResetConfirmView).ResetDone.as_view(success_url="/")
    link = {"uidb64": urlsafe_base64_encode(str(user.pk).encode()), "token": "set-password"}

    def reset(request):
        request.session["_password_reset_token"] = default_token_generator.make_token(user)
        return view(request, **link)

    with site({"search": rate_limit("1/hour")(ok), "reset": reset}, SIGN_IN) as client:
        client.force_login(user)
        assert statuses(2, lambda: client.get("/search")) == [200, 429]
        assert client.post("/reset", {"new_password1": "new", "new_password2": "new"}).status_code == 302
        user.refresh_from_db()
        client.force_login(user)
        assert client.get("/search").status_code == 200


@pytest.fixture
def django_user(users):
    user = type(users[0]).objects.create_user("forgetful", password="lost")
    yield user
    user.delete()


@case("async def chat(")
def settling(run, _):
    async def model(body):
        return SimpleNamespace(tokens=900_000, json={})

    with site(run(rate_limit=rate_limit, model=model, JsonResponse=JsonResponse).chat) as client:
        assert statuses(2, lambda: client.post("/", "", "text/plain")) == [200, 429]


# FastAPI


def current_user(name: str):
    return SimpleNamespace(id=name, plan="pro" if name == "ann" else "free")


def in_fastapi(run, after="", **names):
    app = fastapi.FastAPI(title="manual")
    granted = {"Annotated": Annotated, "Depends": fastapi.Depends, "Decision": weirgate.Decision, "User": object}
    return run(after, app=app, limiter=FastApiLimiter(app), current_user=current_user, **granted, **names).app


@case("FastAPI(title=")
def a_dependency(run, _):
    assert send(run().app, "/search")[0].headers[REMAINING] == "99"


@case("user=current_user")
def a_user(run, _):
    app = in_fastapi(run)
    assert [send(app, f"/search?name={name}")[0].json() for name in ("ann", "bob")] == [{"searches_left": 99}] * 2


@case("Depends(plan)")
def a_plan(run, _):
    app = in_fastapi(run, "app.get('/', dependencies=[Depends(searches)])(lambda: 'ok')")
    assert [send(app, f"/?name={name}")[0].headers[LIMIT] for name in ("ann", "bob")] == ["1000", "100"]


@case("check_password")
def a_sign_in(run, _):
    async def check_password(request):
        return None

    names = {"Request": fastapi.Request, "RedirectResponse": fastapi.responses.RedirectResponse}
    app = in_fastapi(run, check_password=check_password, **names)
    assert statuses(6, lambda: send(app, "/login", method="POST")[0]) == [303] * 5 + [429]


@case("weirgate.asgi")
def any_asgi_application(run, _):
    assert send(run(app=fastapi.FastAPI()).app, "/")[0].headers[REMAINING] == "99"


# Flask


def flask_app():
    app = flask.Flask("manual")
    app.secret_key = "test"
    return app


@case("Flask(__name__)")
def a_route(run, _):
    assert run().app.test_client().get("/search").headers[REMAINING] == "99"


@case('session.get("user_id")')
def a_session(run, _):
    block = run(app=flask_app(), RateLimiter=FlaskLimiter, session=flask.session)
    block.app.get("/")(block.limiter.limit("1/hour")(lambda: "ok"))
    client = block.app.test_client()
    for user in ("ann", "bob"):
        with client.session_transaction() as session:
            session["user_id"] = user
        assert statuses(2, lambda: client.get("/")) == [200, 429]


@case('@app.route("/login"')
def failed_sign_ins(run, _):
    app = flask_app()
    flask_login.LoginManager(app).user_loader(lambda name: None)
    client = run(app=app, limiter=FlaskLimiter(app)).app.test_client()
    assert statuses(6, lambda: client.post("/login")).index(429) == 5


@case("weirgate.wsgi")
def any_wsgi_application(run, _):
    with httpx.Client(transport=httpx.WSGITransport(run(application=flask_app()).application)) as client:
        assert client.get("http://shop.test/").headers[REMAINING] == "99"
