"""Slots, outcomes and sizes, which depend on how a request ends."""

import asyncio
import contextlib
import io
import pickle

import pytest
from django.core.exceptions import PermissionDenied
from django.core.handlers.asgi import ASGIRequest
from django.http import FileResponse, Http404, HttpResponse, StreamingHttpResponse
from django.template import engines
from django.template.response import TemplateResponse
from django.test import AsyncRequestFactory, Client, RequestFactory
from sites import MIDDLEWARE, AsgiClient, AsgiServer, ok, ok_async, site, statuses

from weirgate.django import rate_limit


def get(view):
    return view(RequestFactory().get("/"))


def raising(error):
    def view(request):
        raise error

    return view


@pytest.mark.parametrize("client", [Client, AsgiClient])
@pytest.mark.parametrize("view", [ok, ok_async])
def test_only_failures_count(client, view):
    with site(rate_limit("1/hour", count="failures")(view), client=client) as client:
        assert statuses(client, "/ / /?status=401 /") == [200, 200, 401, 429]


@pytest.mark.parametrize(("error", "status"), [(Http404, 404), (PermissionDenied, 403), (KeyError, 500)])
def test_an_exception_counts_as_the_status_that_it_becomes(error, status):
    views = {
        "a": rate_limit("1/hour", count=[status])(raising(error)),
        "b": rate_limit("1/hour", count=[418])(raising(error)),
    }
    with site(views) as client:
        assert statuses(client, "/a /a /b /b") == [status, 429, status, status]


def test_the_application_can_say_what_failed():
    limit = rate_limit("1/hour", count="failures", was_successful=lambda request, response: response.status_code == 302)
    with site(limit(ok)) as client:
        assert statuses(client, "/?status=302 / /") == [302, 200, 429]


def test_a_stream_holds_its_slot_until_it_is_closed():
    view = rate_limit(concurrency=1)(lambda request: StreamingHttpResponse([b"a"]))
    streaming = get(view)
    assert get(view).status_code == 429
    streaming.close()
    assert get(view).status_code == 200


def test_a_file_holds_its_slot_until_it_is_closed_and_can_still_be_sent_by_the_server():
    view = rate_limit(concurrency=1)(lambda request: FileResponse(io.BytesIO(b"a")))
    sending = get(view)
    assert (get(view).status_code, sending.file_to_stream is None) == (429, False)
    sending.close()
    with contextlib.closing(get(view)) as response:
        assert response.status_code == 200


@pytest.mark.filterwarnings("ignore:StreamingHttpResponse must consume")
@pytest.mark.parametrize("body", [lambda: FileResponse(io.BytesIO(b"a")), lambda: StreamingHttpResponse(chunks())])
def test_a_stream_frees_its_slot_under_asgi(body):
    with site(lambda request: body(), [MIDDLEWARE], AsgiServer, {"concurrency": 1}) as client:
        assert statuses(client, "/ / /") == [200] * 3


def page(request, value):
    return TemplateResponse(request, engines["django"].from_string("{{ value }}"), {"value": value})


def test_a_template_holds_its_slots_until_it_is_rendered():
    view = rate_limit(concurrency=2)(rate_limit(concurrency=1)(lambda request: page(request, "text")))
    response = get(view)
    assert (get(view).status_code, "render" in vars(response)) == (429, False)
    response.add_post_render_callback(lambda rendered: pickle.loads(pickle.dumps(rendered)))
    assert response.render().content == b"text"
    assert get(view).render()["RateLimit"].count(";r=1;") == 1


@pytest.mark.parametrize("client", [Client, AsgiClient, AsgiServer])
@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(("error", "status"), [(KeyError, 500), (Http404, 404)])
def test_a_template_that_raises_frees_its_slot_and_is_a_failure(client, is_async, error, status):
    def view(request):
        return page(request, lambda: raising(error)(request))

    async def async_view(request):
        return view(request)

    limit = rate_limit(concurrency=1), rate_limit("2/hour", count="failures")
    with site(limit[0](limit[1](async_view if is_async else view)), client=client) as client:
        assert statuses(client, "/ / /") == [status, status, 429]


def test_a_cancelled_view_frees_its_slot_and_stays_counted():
    @rate_limit(concurrency=1)
    @rate_limit("2/hour", count=[401])
    async def view(request):
        await asyncio.Event().wait()

    async def cancelled():
        request = AsyncRequestFactory().get("/")
        task = asyncio.create_task(view(request))
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        return request.rate_limit

    assert [asyncio.run(cancelled()).denied_by != [] for _ in range(3)] == [False, False, True]


async def chunks():
    yield b"x" * 100
    yield b"x" * 200


@pytest.mark.parametrize(
    "body",
    [
        lambda: HttpResponse(b"x" * 300),
        lambda: StreamingHttpResponse([b"x" * 100, b"x" * 200]),
        lambda: StreamingHttpResponse(chunks()),
    ],
)
def test_a_response_is_charged_its_size(body):
    async def drain(response):
        return b"".join([chunk async for chunk in response])

    view = rate_limit("1000/240h", cost="response_bytes", estimate=10)(lambda request: body())
    response = get(view)
    assert len(asyncio.run(drain(response)) if getattr(response, "is_async", False) else b"".join(response)) == 300
    response.close()
    assert get(view)["X-RateLimit-Remaining"] == "690"


def test_a_request_is_charged_its_size_with_or_without_a_length():
    view = rate_limit("1000/240h", key="global", cost="request_bytes", estimate=10)(lambda it: HttpResponse(it.body))
    view(RequestFactory().post("/", b"x" * 100, "text/plain"))
    assert len(view(ASGIRequest({"method": "POST", "path": "/"}, io.BytesIO(b"x" * 200))).content) == 200
    assert get(view)["X-RateLimit-Remaining"] == "690"
