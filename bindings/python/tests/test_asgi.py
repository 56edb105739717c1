import asyncio
import time
import types

import httpx
import pytest
from fastapi import BackgroundTasks, FastAPI, Request, Response
from fastapi.responses import PlainTextResponse, StreamingResponse
from starlette.authentication import AuthCredentials, AuthenticationBackend, SimpleUser
from starlette.middleware.authentication import AuthenticationMiddleware

from weirgate import Limiter, OptionError
from weirgate.asgi import RateLimitMiddleware


def application(*limits):
    app = FastAPI()
    for options in reversed(limits):
        app.add_middleware(RateLimitMiddleware, store="memory", **options)

    @app.api_route("/ok", methods=["GET", "POST"])
    async def ok(request: Request, response: Response, status: int = 200, tokens: int | None = None):
        await request.body()
        await request.state.rate_limit.asettle(tokens=tokens)
        response.status_code = status
        response.headers["Access-Control-Expose-Headers"] = "X-Total"
        return request.state.rate_limit.remaining

    @app.get("/throw")
    async def throw():
        raise KeyError

    return app


def client_of(app):
    return httpx.AsyncClient(transport=httpx.ASGITransport(app, raise_app_exceptions=False), base_url="http://test")


def send(app, paths, method="GET", **kwargs):
    async def run():
        return [await client_of(app).request(method, path, **kwargs) for path in paths.split()]

    return asyncio.run(run())


def statuses(app, paths, **kwargs):
    return [response.status_code for response in send(app, paths, **kwargs)]


def test_admits_its_count_and_then_refuses():
    allowed, refused = send(application({"limit": "1/hour", "name": "api"}), "/ok /throw")
    assert (allowed.json(), allowed.headers["ratelimit-policy"]) == (0, '"api";q=1;w=3600')
    assert {"X-Total", "X-RateLimit-Limit"} <= set(allowed.headers["access-control-expose-headers"].split(", "))
    assert (refused.status_code, refused.headers["content-type"]) == (429, "application/problem+json")
    assert (refused.json()["violated-policies"], int(refused.headers["retry-after"]) > 3500) == (["api"], True)


def test_the_key_is_the_signed_in_user():
    class ByQuery(AuthenticationBackend):
        async def authenticate(self, connection):
            name = connection.query_params.get("as")
            return name and (AuthCredentials(), SimpleUser(name))

    app = application({"limit": "1/hour"})
    app.add_middleware(AuthenticationMiddleware, backend=ByQuery())
    assert statuses(app, "/ok?as=ann /ok?as=bob /ok /ok?as=ann /ok") == [200, 200, 200, 429, 429]


def test_functions_get_the_request():
    async def attributes(request):
        return {"org": request.query_params["org"]}

    options = {
        "attributes": attributes,
        "skip": lambda request: "pass" in request.query_params,
        "handler": lambda request, decision: PlainTextResponse(request.url.path, 420),
    }
    app = application({"limit": "1/hour", "key": "org", **options})
    *allowed, refused = send(app, "/ok?org=a /ok?org=b /ok?pass /ok?org=a")
    assert [response.json() for response in allowed] == [0, 0, None]
    assert (refused.status_code, refused.text, "retry-after" in refused.headers) == (420, "/ok", True)


def test_a_policy_sees_the_request_as_the_router_does():
    rule = {"limit": "1/hour", "match": {"method": "GET", "path": "/ok"}, "key": ["header.x-org", "query.q"]}
    limited = application(rule)

    def app(scope, receive, send):
        return limited({**scope, "root_path": "/api"}, receive, send)

    assert statuses(app, "/ok?q=1 /api/%6Fk?q=1 /ok?q=2", headers={"X-Org": "a"}) == [200, 429, 200]
    assert statuses(app, "/ok?q=1", headers={"X-Org": "b"}) + statuses(app, "/ok?q=1", method="POST") == [200, 200]


def test_forwarded_addresses_count_only_from_trusted_proxies():
    for options, expected in [({}, [200, 429]), ({"trusted_proxies": "loopback"}, [200, 200])]:
        app = application({"limit": "1/hour", **options})
        assert [statuses(app, "/ok", headers={"X-Forwarded-For": f"192.0.2.{host}"})[0] for host in (1, 2)] == expected


def test_stacked_middleware_reports_the_limit_that_binds():
    [response] = send(application({"limit": "2/hour", "name": "a"}, {"limit": "9/hour", "name": "b"}), "/ok")
    assert (response.json(), response.headers["x-ratelimit-remaining"]) == (1, "1")
    assert response.headers["ratelimit-policy"] == '"a";q=2;w=3600, "b";q=9;w=3600'


def test_unnamed_middleware_counts_apart_from_other_limiters():
    assert Limiter("1/hour", store="memory").check(ip="127.0.0.1")
    app = application({"limit": "1/hour"}, {"limit": "1/hour", "skip": lambda request: False})
    assert statuses(app, "/ok /ok") == [200, 429]


def test_only_failures_count():
    app = application({"concurrency": 1}, {"limit": "2/hour", "count": "failures"})
    assert statuses(app, "/ok /ok /ok /throw /ok?status=401 /ok") == [200, 200, 200, 500, 401, 429]
    app = application({"limit": "1/hour", "count": "failures", "was_successful": lambda request, status: status == 404})
    assert statuses(app, "/absent /absent /ok /ok") == [404, 404, 200, 429]


def test_true_costs_and_sizes_are_charged():
    budget = {"limit": "1000/240h", "estimate": 10}
    assert send(application({**budget, "cost": "tokens"}), "/ok?tokens=300 /ok")[1].json() == 690
    assert (
        send(application({**budget, "cost": "request_bytes"}), "/ok /ok", "POST", content=b"x" * 300)[1].json() == 690
    )
    assert send(application({**budget, "cost": "response_bytes"}), "/ok /ok")[1].json() == 1000 - len("990") - 10


def test_a_slot_is_held_through_a_stream_and_not_through_background_tasks():
    app, seen = application({"concurrency": 1}), []

    async def probe():
        seen.append((await client_of(app).get("/ok")).status_code)

    @app.get("/stream")
    async def stream(tasks: BackgroundTasks):
        async def chunks():
            yield b"a"
            await probe()

        tasks.add_task(probe)
        return StreamingResponse(chunks())

    assert statuses(app, "/stream") + seen == [200, 429, 200]


def test_the_delays_of_stacked_middleware_are_each_waited_once_and_add_up(monkeypatch):
    waits = []

    async def sleep(seconds):
        waits.append(seconds)

    monkeypatch.setattr("weirgate.asgi.asyncio", types.SimpleNamespace(sleep=sleep))
    app = application(*({"limit": rate, "algorithm": "leaky_bucket", "queue": 2} for rate in ("1/hour", "2/hour")))

    @app.get("/delay")
    async def delay(request: Request):
        return request.state.rate_limit.delay_ms

    delays = [response.json() for response in send(app, "/delay /delay")]
    assert waits == pytest.approx([3600, 1800], abs=600)
    assert delays == [0, round(sum(waits) * 1000)]


def test_a_leaky_bucket_spaces_requests():
    app, start = application({"limit": "20/s", "algorithm": "leaky_bucket"}), time.monotonic()
    assert statuses(app, "/ok /ok /ok /ok") == [200] * 4
    assert time.monotonic() - start > 0.145


def call(app, scope, *received):
    sent, received = [], list(received)

    async def receive():
        return received.pop(0)

    async def send(message):
        sent.append(message)

    asyncio.run(app({"path": "/", "headers": [], **scope}, receive, send))
    return sent


def test_a_websocket_handshake_is_limited():
    async def accept(scope, receive, send):
        await send({"type": "websocket.accept"})

    app = RateLimitMiddleware(accept, "1/hour", match={"method": "GET"}, store="memory")
    assert (b"x-ratelimit-remaining", b"0") in call(app, {"type": "websocket"})[0]["headers"]
    assert call(app, {"type": "websocket"}) == [{"type": "websocket.close"}]
    assert call(app, {"type": "websocket", "extensions": {"websocket.http.response": {}}})[0]["status"] == 429


def test_without_a_lifespan_a_mistake_fails_every_request():
    app = RateLimitMiddleware(pytest.fail, "often")
    for _ in range(2):
        with pytest.raises(OptionError, match="option `limit`"):
            call(app, {"type": "http"})
