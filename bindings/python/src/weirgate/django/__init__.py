"""Rate limiting for Django: a decorator for views, and middleware for the whole site. Both set `request.rate_limit`."""

from weirgate.django._decorator import rate_limit
from weirgate.django._middleware import RateLimitMiddleware, metrics

__all__ = ["RateLimitMiddleware", "metrics", "rate_limit"]
