"""The limiting reverse proxy.

64 keep-alive connections speak for 10,000 users, and all are admitted. The upstream shares a core with the load. nginx
is Debian's build, with `limit_req` and `proxy_pass`. It has no rate limit headers of its own, so to send the same ones
it adds a copy of Weirgate's as constants. Both tell the upstream who is asking, in three `X-Forwarded-` headers.
"""

from collections.abc import Iterator

from harness import GUIDED, LOAD_CORE, PLAIN, Row, Server, Sitting, cpu_per_request, get, need_apt
from harness.http_load import rate_limit_headers
from harness.nginx import LIMIT, LIMIT_ZONE, add_headers, nginx

BUILDS = [PLAIN, GUIDED]
RULES = "rules: [{name: api, key: header.x-user, limit: 1000000/s}]"
POLICIES = {"headers": RULES, "none": f"{RULES}\nheaders: none"}
PROXY_PASS = """
    proxy_pass http://application; proxy_http_version 1.1;
    proxy_set_header Connection ""; proxy_set_header Host $http_host; proxy_set_header X-Forwarded-Host $http_host;
    proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for; proxy_set_header X-Forwarded-Proto $scheme;
"""


def install() -> None:
    need_apt("wrk", "wrk")
    need_apt("nginx", "nginx-light")


def measure(sitting: Sitting) -> Iterator[Row]:
    upstream = f"127.0.0.1:{nginx(sitting, 'empty_gif;', core=LOAD_CORE).port}"
    pool = f"upstream application {{ server {upstream}; keepalive 128; keepalive_requests 100000000; }}"
    servers: dict[str, Server] = {}
    for sends, policy in POLICIES.items():
        flags = ["--upstream", f"http://{upstream}", "--policy", str(sitting.file("policy.yaml", policy))]
        servers |= {f"{build.name} {sends}": sitting.weirgate("proxy", *flags, build=build) for build in BUILDS}
        headers = add_headers(rate_limit_headers(servers[f"plain {sends}"], "GET", "/"))
        servers[f"nginx {sends}"] = nginx(sitting, LIMIT + PROXY_PASS + headers, LIMIT_ZONE + pool)
    requests = [get("/", {"X-User": f"user-{number}"}) for number in range(10_000)]
    cpu = sitting.compare({name: cpu_per_request(sitting, server, requests) for name, server in servers.items()}, 11)
    same, without = "nginx with the same headers", "nginx with no rate limit headers"
    for build in (GUIDED, PLAIN):
        work, ours = f"CPU for each request, {build.name}", cpu[f"{build.name} headers"]
        yield Row(work, "µs", ours, same, cpu["nginx headers"])
        yield Row(work, "µs", ours, without, cpu["nginx none"])
        yield Row(f"{work}, with `headers: none`", "µs", cpu[f"{build.name} none"], without, cpu["nginx none"])
