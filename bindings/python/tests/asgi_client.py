"""Sends requests straight to an ASGI application."""

import asyncio

import httpx


def client_of(app):
    return httpx.AsyncClient(transport=httpx.ASGITransport(app, raise_app_exceptions=False), base_url="http://test")


def send(app, paths, method="GET", **kwargs):
    async def run():
        return [await client_of(app).request(method, path, **kwargs) for path in paths.split()]

    return asyncio.run(run())


def statuses(app, paths, **kwargs):
    return [response.status_code for response in send(app, paths, **kwargs)]
