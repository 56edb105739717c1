"""uvicorn applies its proxy setting before the application sees a request, and erases the true peer."""

import functools
import gc
import sys

from weirgate._errors import OptionError

# No proxy has this address, which is reserved for documentation.
_ANYONE = "198.51.100.77"


def refuse_open_proxy() -> None:
    if _trusts_everyone():
        raise OptionError(
            "uvicorn's `forwarded_allow_ips` trusts every address, so any client could choose its own and escape its "
            "limit: list your proxies there, or pass `--no-proxy-headers` and set Weirgate's `trusted_proxies`"
        )


@functools.cache
def _trusts_everyone() -> bool:
    module = sys.modules.get("uvicorn.middleware.proxy_headers")
    if module is None:
        return False
    # Nothing that an application is handed leads to the setting, so this looks for the object that applies it.
    kind = module.ProxyHeadersMiddleware
    trusted = [found.trusted_hosts for found in gc.get_referrers(kind) if type(found) is kind]
    return any("*" in hosts or _ANYONE in hosts for hosts in trusted)
