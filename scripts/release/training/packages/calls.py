"""Puts each visit through the Python package: as a plain check, or as a request to WSGI or ASGI."""

import asyncio
import sys
from pathlib import Path

from weirgate import Admission, Limiter, RequestLimiter

policy, store, file = sys.argv[1:]
visits = [line.split() for line in Path(file).read_text().splitlines()]
limiter = Limiter(policy=policy, store=store)
requests = RequestLimiter(policy=policy, store=store)


def check(number: int, user: str, tier: str, ip: str, method: str, path: str) -> bool:
    if number % 2:
        return limiter.check(user).allowed
    decision = limiter.check(user=user, tier=tier, ip=ip, method=method, path=path)
    if decision.ticket:
        limiter.settle(decision.ticket, status=401, tokens=300)
    return decision.allowed


def respond(admission: Admission) -> bool:
    admission.decision.write_headers(dict(admission.headers))
    admission.finish(200)
    return admission.refusal is None


def wsgi(number: int, user: str, tier: str, ip: str, method: str, path: str) -> bool:
    environ = {"REQUEST_METHOD": method, "PATH_INFO": path, "REMOTE_ADDR": ip, "HTTP_HOST": "shop.example"}
    return respond(requests.admit(environ, {"user": user, "tier": tier} if number % 2 else None))


async def asgi(number: int, user: str, tier: str, ip: str, method: str, path: str) -> bool:
    scope = {
        "type": "http",
        "method": method,
        "path": path,
        "raw_path": path.encode(),
        "query_string": b"",
        "client": (ip, 50000),
        "headers": [(b"host", b"shop.example"), (b"accept", b"application/json")],
    }
    return respond(await requests.aadmit(scope, {"user": user, "tier": tier} if number % 2 else None))


async def main() -> None:
    admitted = sum(check(number, *visit) for number, visit in enumerate(visits[0::3]))
    admitted += sum(wsgi(number, *visit) for number, visit in enumerate(visits[1::3]))
    admitted += sum([await asgi(number, *visit) for number, visit in enumerate(visits[2::3])])
    print(admitted, len(visits) - admitted)


asyncio.run(main())
