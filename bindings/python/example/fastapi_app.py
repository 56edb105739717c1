"""A whole FastAPI application. Serve it with `uvicorn --workers 4 fastapi_app:app`."""

from fastapi import FastAPI, Request

from weirgate.asgi import RateLimitMiddleware

app = FastAPI()
app.add_middleware(RateLimitMiddleware, limit="3/hour", degrade=2)


@app.get("/search")
async def search(request: Request) -> dict[str, str]:
    """Past three searches, two more get a cheaper answer. The sixth is refused."""
    return {"results": "cached" if request.state.rate_limit.degraded else "fresh"}
