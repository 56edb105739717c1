"""The limiting reverse proxy.

64 keep-alive connections speak for 10,000 users, and all are admitted. The upstream shares a core with the load.
"""

from harness import LOAD_CORE, Row, Sitting, cpu_per_request, get, need_apt, ratio_at_most
from harness.nginx import LIMIT, LIMIT_ZONE, nginx

POLICY = "rules: [{name: api, key: header.x-user, limit: 1000000/s}]"
# Weirgate always tells the upstream who is asking, so nginx does too.
PROXY_PASS = """
    proxy_pass http://application; proxy_http_version 1.1;
    proxy_set_header Connection ""; proxy_set_header Host $http_host;
    proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for; proxy_set_header X-Forwarded-Proto $scheme;
"""


def install() -> None:
    need_apt("wrk", "wrk")
    need_apt("nginx", "nginx-light")


def measure(sitting: Sitting) -> list[Row]:
    upstream = f"127.0.0.1:{nginx(sitting, 'empty_gif;', core=LOAD_CORE).port}"
    pool = f"upstream application {{ server {upstream}; keepalive 128; keepalive_requests 100000000; }}"
    policy = sitting.file("policy.yaml", POLICY)
    servers = {
        "weirgate": sitting.weirgate("proxy", "--upstream", f"http://{upstream}", "--policy", policy),
        "nginx": nginx(sitting, LIMIT + PROXY_PASS, LIMIT_ZONE + pool),
    }
    requests = [get("/", {"X-User": f"user-{number}"}) for number in range(10_000)]
    cpu = sitting.compare({name: cpu_per_request(sitting, server, requests) for name, server in servers.items()}, 9)
    peer = "nginx `limit_req` + `proxy_pass`"
    return [Row("`proxy`, CPU for each request", "µs", cpu["weirgate"], peer, cpu["nginx"], ratio_at_most(1))]
