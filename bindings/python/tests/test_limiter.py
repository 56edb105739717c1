import asyncio
import copy
import enum
import ipaddress
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from decimal import Decimal

import pytest
from servers import eventually

from weirgate import InputError, Limiter, OptionError, PanicError, StoreError, advance_clock, forget_memory

every_store = pytest.mark.parametrize("store", ["memory", "file", "redis"], indirect=True)


@every_store
def test_admits_its_count_for_each_user(store):
    limiter = Limiter("2/hour", name="api", **store)
    assert limiter.peek("ann").allowed
    first, second, third = (limiter.check("ann") for _ in range(3))
    assert (first.remaining, first.limit, first.retry_after_ms, first.status) == (1, 2, 0, 200)
    assert second
    assert not third
    assert (third.status, third.denied_by, third.degraded) == (429, ["api"], False)
    assert 1_700_000 < third.retry_after_ms <= 1_800_000
    assert [(limit.name, limit.rule, limit.remaining) for limit in third.limits] == [("api", "api", 0)]
    assert limiter.check(user="bob", cost=2).remaining == 0
    assert limiter.check("cy", cost=3).retry_after_ms is None


@every_store
def test_threads_and_tasks_admit_exactly_the_limit(store):
    limiter = Limiter("100/24h", **store)
    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(lambda _: limiter.check("ann").allowed, range(300))) == 100

    async def crowd():
        return await asyncio.gather(*(limiter.acheck("bob") for _ in range(300)))

    assert sum(map(bool, asyncio.run(crowd()))) == 100


@every_store
def test_settles_an_estimate_once(store):
    limiter = Limiter("1000/240h", cost="tokens", estimate=100, **store)
    decision = limiter.check("ann")
    assert decision.remaining == 900
    assert [decision.settle(tokens=700), limiter.settle(decision.ticket, tokens=1)] == [True, False]

    async def again():
        decision = await limiter.acheck("ann")
        return decision.remaining, await decision.asettle(tokens=Decimal(50)), await limiter.acheck("ann", tokens=0)

    remaining, was_open, last = asyncio.run(again())
    assert (remaining, was_open, last.remaining) == (200, True, 250)


@every_store
def test_a_ticket_holds_a_slot(store):
    limiter = Limiter(concurrency=1, slot_timeout=timedelta(minutes=5), **store)
    ticket = limiter.check("ann").ticket
    assert not asyncio.run(limiter.apeek("ann"))
    assert [limiter.renew(ticket), asyncio.run(limiter.arenew(ticket))] == [True, True]
    assert asyncio.run(limiter.asettle(ticket))
    assert limiter.check("ann")
    assert [limiter.settle(None), limiter.renew(None)] == [False, False]


def test_a_policy_file_is_reloaded(tmp_path):
    policy = tmp_path / "policy.yaml"
    policy.write_text("rules: [{name: api, match: {path: /a}, limit: 1/hour}]")
    limiter = Limiter(policy=policy, store="memory")
    assert (limiter.check("ann", path="/a").limit, limiter.check("ann", path="/b").limit) == (1, None)
    policy.write_text("rules: [{name: api, limit: 50/hour}]")
    eventually(lambda: limiter.peek("ann").limit == 50)


class Plan(enum.Enum):
    GOLD = "gold"


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (42, "42"),
        (-1, "-1"),
        (2**70, str(2**70)),
        (3.0, "3"),
        (True, "true"),
        (Plan.GOLD, "gold"),
        (uuid.UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        (ipaddress.ip_address("192.0.2.1"), "192.0.2.1"),
    ],
)
def test_a_value_counts_as_its_text(value, text):
    limiter = Limiter("5/hour", key="org", store="memory")
    assert [limiter.check(org=given).remaining for given in (value, text, "other")] == [4, 3, 4]


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"user": object()}, "`user` must be text"),
        ({"user": "\ud800"}, "`user` is not valid Unicode"),
        ({"cost": -1}, "cost"),
        ({"cost": 1.5}, "cost"),
    ],
)
def test_a_bad_attribute_is_named(attributes, message):
    with pytest.raises(InputError, match=message):
        Limiter(store="memory").check(**attributes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"limit": "ten a day"}, "option `limit`"),
        ({"limt": "1/s"}, "did you mean `limit`"),
        ({"key": lambda request: 1}, "option `key`: it cannot be a function"),
        ({"burst": float("nan")}, "option `burst`"),
        ({"store": "memcached://127.0.0.1"}, "option `store`"),
        ({"policy": "absent.yaml"}, "absent.yaml"),
        ({"trusted_proxies": [ipaddress.ip_network("0.0.0.0/0")]}, "option `trusted_proxies`: trusting every"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(OptionError, match=message):
        Limiter(**options)


def test_a_store_that_cannot_be_opened_is_named(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(StoreError, match="taken"):
        Limiter(store=f"file:{tmp_path}/taken/counts")


def test_a_panic_is_an_ordinary_exception():
    limiter = Limiter(store="memory")
    with pytest.raises(PanicError, match="as asked"):
        limiter.check("ann", weirgate_panic=1)
    assert limiter.check("ann")


def test_tests_can_switch_it_off_or_empty_it(monkeypatch):
    monkeypatch.setenv("WEIRGATE_TESTING", "off")
    assert Limiter("0/s").check("ann")
    monkeypatch.setenv("WEIRGATE_TESTING", "memory")
    limiter = Limiter("1/hour")
    assert [limiter.check("ann").allowed for _ in range(2)] == [True, False]
    forget_memory()
    assert limiter.check("ann")


def test_a_test_can_move_the_clock():
    limiter = Limiter("1/hour")
    assert limiter.check("ann")
    advance_clock(timedelta(minutes=59))
    assert not limiter.check("ann")
    advance_clock(60)
    assert limiter.check("ann")
    with pytest.raises(InputError, match="only be moved forward"):
        advance_clock(-1)


def test_a_bare_value_is_the_keys_and_an_unknown_attribute_is_an_error():
    limiter = Limiter("1/hour", key="ip")
    assert [limiter.check(f"192.0.2.{host}").allowed for host in (1, 2, 1)] == [True, True, False]
    assert not limiter.peek(ip="192.0.2.2")
    with pytest.raises(InputError, match="user_id"):
        Limiter("1/hour").check(user_id=7)


def test_a_decision_prints_and_copies():
    decision = copy.deepcopy(Limiter("2/hour", store="memory").check("ann"))
    assert repr(decision) == "Decision(allowed=True, degraded=False, remaining=1, retry_after_ms=0)"


def test_metrics_name_the_rule():
    limiter = Limiter(name="counted", store="memory")
    limiter.check("ann")
    assert 'rule="counted"' in limiter.metrics()
