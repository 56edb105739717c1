from typing import TYPE_CHECKING, Any

from weirgate._native import Checker, Decision, Gate
from weirgate._settling import asettle, settle
from weirgate._values import Attribute, Rates, options_json
from weirgate._waiting import awaiting, blocking

if TYPE_CHECKING:
    from typing_extensions import Self


class Limiter(Checker):
    """A limiter for any code. Threads may share it, and it survives a fork.

        limiter = Limiter("10/s")
        if limiter.check("ann"): ...

    The options are `policy`, `store`, and any key of a rule or a policy. Limiters of one `name` count together, as do
    unnamed ones with equal options. Each method has a twin for asyncio, whose name starts with `a`.
    """

    __slots__ = ()

    def __new__(cls, limit: Rates | None = None, **options: Any) -> "Self":
        return super().__new__(cls, Gate(options_json({"limit": limit, **options}), custom_attributes=True))

    async def acheck(self, user: Attribute = None, **attributes: Attribute) -> Decision:
        return await awaiting(self._gate.check(user, attributes))

    def peek(self, user: Attribute = None, **attributes: Attribute) -> Decision:
        """Answers as `check` would, and counts nothing."""
        return blocking(self._gate.peek(user, attributes))

    async def apeek(self, user: Attribute = None, **attributes: Attribute) -> Decision:
        return await awaiting(self._gate.peek(user, attributes))

    def settle(self, ticket: str | None, /, **settlement: int | None) -> bool:
        """Frees a ticket's slots, reports its `status`, `success` or true costs, and says whether it was open."""
        return settle([(self._gate, ticket)], settlement)

    async def asettle(self, ticket: str | None, /, **settlement: int | None) -> bool:
        return await asettle([(self._gate, ticket)], settlement)

    def renew(self, ticket: str | None, /) -> bool:
        """Keeps a ticket's slots from expiring, and says whether it was open."""
        return ticket is not None and blocking(self._gate.renew(ticket))

    async def arenew(self, ticket: str | None, /) -> bool:
        return ticket is not None and await awaiting(self._gate.renew(ticket))

    def metrics(self) -> str:
        """This process's metrics, in Prometheus's text format."""
        return self._gate.metrics()
