"""Each feature through every door that has it.

Figures are microseconds for each request and its settlement, measured as in `doors`, for 1,000 clients in turn. The
store is a file, which is the default for middleware and for quotas. Compare each row with the first. An empty cell is
a door that lacks the feature. All requests are admitted unless the row says otherwise.
"""

import base64
import functools
import hashlib
import hmac
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from harness import LOAD_CORE, Sitting, output_of, program
from harness.doors import DOORS, SEE_A_BODY, SEE_A_HEAD, Attributes, Doors, Work, install, new_stores
from harness.nginx import nginx
from harness.redis import redis_url
from suites import body, llm
from suites.doors import AMPLE, ROUND_SECONDS

__all__ = ["HEAD", "install", "measure"]

HEAD = [["Work", *DOORS], ["---", *["--:"] * len(DOORS)]]
CLIENTS = 1_000
QUOTA = {"limit": "1000000000/month"}
SECRET = "a-secret-that-is-only-for-this-benchmark"
ZONES = ["Europe/Berlin", "America/Sao_Paulo", "Asia/Kolkata", "Australia/Sydney", "America/Los_Angeles"]


def _each(attributes: Callable[[int], Attributes]) -> list[Attributes]:
    return [attributes(number) for number in range(CLIENTS)]


def _users(**more: str) -> list[Attributes]:
    return _each(lambda number: {"user": f"user-{number}", **more})


def _address(number: int) -> str:
    return f"100.64.{number // 256}.{number % 256}"


def _api_key(number: int) -> str:
    return f"wg_{number:032}"


def _keys_file(sitting: Sitting, count: int) -> str:
    hashes = (hashlib.sha256(_api_key(number).encode()).hexdigest() for number in range(count))
    entries = (f"- {{sha256: '{it}', user: user-{number}, team: t{number % 50}}}\n" for number, it in enumerate(hashes))
    return str(sitting.file("keys.yaml", "".join(entries)))


def _token(number: int, roles: int) -> str:
    def encode(data: bytes) -> str:
        return base64.urlsafe_b64encode(data).rstrip(b"=").decode()

    claims = {"sub": f"user-{number}", "exp": 1 << 32, "roles": [*(f"group-{it}" for it in range(roles - 1)), "pro"]}
    text = ".".join(encode(json.dumps(part).encode()) for part in [{"alg": "HS256", "typ": "JWT"}, claims])
    return f"Bearer {text}.{encode(hmac.digest(SECRET.encode(), text.encode(), 'sha256'))}"


def _identity(sitting: Sitting, many: int, application: str) -> Iterator[Work]:
    with_keys = _each(lambda number: {"header.x-api-key": _api_key(number)})
    for count in (CLIENTS, many // 5):
        keys = {"file": _keys_file(sitting, max(count, CLIENTS)), "fields": ["team"]}
        yield Work(f"an API key, of {count:,}", [AMPLE], with_keys, {"identity": {"api_keys": keys, "required": True}})
    jwt = {"identity": {"jwt": {"secret": SECRET, "claims": {"tier": "roles"}}, "required": True}}
    for name, roles in [("a JWT with one role", 1), ("a JWT of 3 kB with 200 roles", 200)]:
        tokens = [{"header.authorization": _token(number, roles)} for number in range(CLIENTS)]
        yield Work(name, [{**AMPLE, "tiers": {"pro": "3x"}}], tokens, jwt)
    lookup = {"lookup": {"url": application, "cache": "1h"}, "required": True}
    yield Work("a cached `lookup`", [AMPLE], with_keys, {"identity": lookup})
    ranges = sitting.file("ranges.txt", "".join(f"10.{it // 128}.{it % 128 * 2}.0/24\n" for it in range(10_000)))
    chains = _each(lambda number: {"ip": f"{_address(number)}, 10.9.8.7, 10.70.4.1"})
    proxies = {"trusted_proxies": ["loopback", f"file:{ranges}"]}
    yield Work("an address behind 3 of 10,000 trusted ranges", [AMPLE], chains, proxies, SEE_A_HEAD)


def _plans(application: str) -> Iterator[Work]:
    yield Work("a monthly quota", [QUOTA], _users())
    own = {**QUOTA, "timezone": "zone", "anchor": "since"}
    dated = _each(lambda it: {"user": f"user-{it}", "zone": ZONES[it % 5], "since": f"2025-03-{it % 28 + 1:02}T09:30"})
    yield Work("the client's own zone and billing date", [own], dated, {"attributes": ["zone", "since"]})
    terms = _each(lambda number: {"user": f"user-{number}", "terms": f"{1_000_000_000 + number}/month"})
    yield Work("its own terms, by `limit_from`", [{**QUOTA, "limit_from": "terms"}], terms, {"attributes": ["terms"]})
    metered = {"history": True, "notify": {"at": ["80%", "100%"], "url": application, "secret": SECRET}}
    yield Work("`history` and `notify`", [QUOTA | metered], _users())
    yield Work("the same, by its own zone and date", [own | metered], dated, {"attributes": ["zone", "since"]})


def _endings() -> Iterator[Work]:
    estimate, tokens = {"limit": "1000000000/365d", "cost": "tokens", "estimate": 20}, {"attributes": ["tokens"]}
    yield Work("an `estimate`, settled for less", [estimate], _users(), tokens, settlement={"tokens": 8})
    yield Work("the same under 10 rules", [estimate] * 10, _users(), tokens, settlement={"tokens": 8})
    login = {**AMPLE, "key": "account", "count": "failures", "clear_on_success": True}
    accounts = _each(lambda number: {"account": f"User-{number}@Example.com"})
    yield Work("a sign-in that succeeds", [login], accounts, {"attributes": ["account"]}, settlement={"status": 200})
    reputation = {"statuses": {"401": 5}, "tighten": {"20": "0.5x"}, "ban_at": 100}
    yield Work("`reputation`", [AMPLE], _users(), {"reputation": reputation}, settlement={"status": 200})


def _refusals() -> Iterator[Work]:
    tight = {"limit": "1/hour"}
    yield Work("beside a `shadow` rule that would refuse", [AMPLE, {**tight, "shadow": True}], _users())
    scored = {"reputation": {"tighten": {"20": "0.5x"}}}
    yield Work("refused, and scored by `reputation`", [tight], _users(), scored, must_admit=False)
    origin = {"header.origin": "https://app.example.com"}
    refusal = {"type": "application/json", "body": '{"limit": "{rule}", "retry_in": {wait}}'}
    settings = {"refusal": refusal, "cors": list(origin.values())}
    yield Work("refused, with `refusal` and `cors`", [tight], _users(**origin), settings, SEE_A_HEAD, must_admit=False)
    asking = {"method": "OPTIONS", "header.access-control-request-method": "PUT", **origin}
    preflights = _each(lambda number: {"ip": _address(number), **asking})
    yield Work("a preflight", [{"limit": "0/hour"}], preflights, {"preflight": AMPLE["limit"]}, SEE_A_HEAD)


def _bodies(sitting: Sitting) -> Iterator[Work]:
    def always(value: object) -> Callable[[Attributes], object]:
        return lambda _: value

    for name, value in body.BODIES.items():
        # Any other caller can be given a field, whatever the size of the body that it came from.
        doors = [door for door in DOORS if door != "Auth"] if "login" in name else SEE_A_BODY
        requests = [{"body.email": "ann@example.com"}]
        yield Work(f"a key from {name}", [{**AMPLE, "key": "body.email"}], requests, doors=doors, body=always(value))
    settings = {
        "identity": {"api_keys": {"file": _keys_file(sitting, CLIENTS), "fields": ["team"]}, "required": True},
        "llm": {"prices": {"small-model": {"input": 0.5, "output": 2}}},
    }
    rules: list[dict[str, object]] = [
        {"key": ["api_key", "model"], "cost": "tokens", "limit": "100000M/minute"},
        {"key": "team", "cost": "spend", "limit": "$1000000/month"},
    ]
    calls = [{"path": llm.CHAT, "header.x-api-key": _api_key(number)} for number in range(10)]
    for size, turns in [("4 kB", 1), ("400 kB in 100 messages", 100)]:
        prompt = always({**llm.PROMPT, "messages": [{"role": "user", "content": llm.PROSE * 41}] * turns})
        answer = json.dumps(llm.ANSWER)
        yield Work(f"an LLM budget, a prompt of {size}", rules, calls, settings, SEE_A_BODY, body=prompt, answer=answer)


def _records(many: int) -> Iterator[tuple[Work, str, int]]:
    """Each piece of work, and what `fill` puts into its store. A limit of 0 admits only by those records."""
    users = _each(lambda number: {"user": f"user-{number}", "ip": _address(number)})
    yield Work("beside 10 bans", [AMPLE], users), "bans", 10
    yield Work(f"beside {many:,} bans", [AMPLE], users), "bans", many
    yield Work("beside 1,000 banned ranges of 16 lengths", [AMPLE], users), "ranges", 1000
    for count in (CLIENTS, many):
        yield Work(f"an override, of {count:,}", [{"limit": "0/minute"}], _users()), "overrides", count
    yield Work("credits from one grant", [{"limit": "0/month"}], _users()), "grants", CLIENTS
    grants = many // CLIENTS // 2
    yield Work(f"credits from {grants} grants", [{"limit": "0/month"}], _users()), "grants", grants * CLIENTS


def measure(sitting: Sitting) -> Iterator[list[str]]:
    many = 10_000 if sitting.short else 100_000
    customer = """default_type application/json; return 200 '{"user": "of-$request_id"}';"""
    application = f"http://127.0.0.1:{nginx(sitting, customer, core=LOAD_CORE).port}/"
    stores = new_stores(sitting, redis_url(sitting, LOAD_CORE))

    def row(work: Work, store: Callable[[], Mapping[str, object]] = stores["file"]) -> list[str]:
        return [work.name, *Doors(sitting, work, store, seconds=ROUND_SECONDS).cells()]

    plain = Work("one rule, and no feature", [AMPLE], _users())
    yield row(plain)
    yield from map(row, _identity(sitting, many, application))
    for work, kind, count in _records(many):
        store = functools.cache(stores["file"])
        with sitting.part(work.name):
            output_of([*program("fill"), Doors(sitting, work, store).policy(), kind, count])
            yield row(work, store)
    yield from map(row, [*_plans(application), *_endings(), *_refusals(), *_bodies(sitting)])
    in_process = ("Library", "Node", "Python", "Java")
    yield row(Work("`wait`, when the turn is now", [{"limit": "1000000/s"}], _users(), doors=in_process, waits=True))
    log = ["--access-log", str(sitting.file("access.log", ""))]
    yield row(replace(plain, name="`--access-log`", doors=["Proxy"], proxy_flags=log))
    # A node decides by itself only once it has counted the others.
    synced = replace(plain, name="`sync: 250ms`, on Redis", settings={"sync": "250ms"}, warm_up_seconds=1.5)
    yield row(synced, stores["Redis"])
