"""Budgets for LLM APIs in the proxy.

The policy verifies an API key, limits tokens by key and model, and keeps a team's monthly budget, in memory. The plain
proxy has one limit on requests. A request has 4 kB of prose, and there are 16 connections. The provider is a mock,
which shares a core with the load. LiteLLM has no limits and no database, and it also translates.
"""

import contextlib
import hashlib
import http.client
import json
import re
import resource
import socket
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import (
    LOAD_CORE,
    ROOT,
    TOOLS,
    BenchError,
    Row,
    Server,
    Sitting,
    cpu_per_request,
    free_port,
    need_apt,
    post,
    shell,
)
from harness.nginx import nginx
from harness.redis import redis_url

LITELLM = TOOLS / "litellm"
KEY = "sk-benchmark-0123456789abcdef0123456789"
CHAT = "/v1/chat/completions"
PLAIN = "rules: [{name: api, key: header.authorization, limit: 1000000/s}]"
PROSE = 'The committee met on 12 March, and agreed to publish the "revised" figures before the summer.\n'
PROMPT = {"model": "small-model", "max_tokens": 1000, "messages": [{"role": "user", "content": PROSE * 41}]}
ANSWER = {
    "id": "chatcmpl-B9MHDbslfkBeAs8l4bebGdFOJ6PeG",
    "object": "chat.completion",
    "created": 1800000000,
    "model": "small-model",
    "choices": [{"index": 0, "message": {"role": "assistant", "content": "A word. " * 100}, "finish_reason": "stop"}],
    "usage": {
        "prompt_tokens": 900,
        "completion_tokens": 300,
        "total_tokens": 1200,
        "prompt_tokens_details": {"cached_tokens": 0, "audio_tokens": 0},
        "completion_tokens_details": {"reasoning_tokens": 0, "audio_tokens": 0},
    },
}
STREAMS = 2_000


def install() -> None:
    need_apt("wrk", "wrk")
    need_apt("nginx", "nginx-light")
    need_apt("redis-server", "redis-server")
    if not (LITELLM / "bin/litellm").exists():
        shell("python3", "-m", "venv", LITELLM)
        shell(LITELLM / "bin/pip", "install", "-q", "litellm[proxy]==1.108.22")


def _policy(sitting: Sitting, budget: str = "$1000000", store: str = "memory") -> str:
    keys = sitting.file("keys.yaml", f"- {{sha256: {hashlib.sha256(KEY.encode()).hexdigest()}, team: search}}")
    return f"""
        store: {store}
        identity: {{api_keys: {{file: {keys}, fields: [team]}}, required: true}}
        llm: {{prices: {{small-model: {{input: 0.50, cached_input: 0.05, output: 2}}}}}}
        rules:
          - {{name: tokens, key: [api_key, model], cost: tokens, limit: 100000M/minute}}
          - {{name: budget, key: team, cost: spend, limit: {budget}/month}}
    """


def _proxy(sitting: Sitting, upstream: Server, policy: str) -> Server:
    url = f"http://127.0.0.1:{upstream.port}"
    return sitting.weirgate("proxy", "--upstream", url, "--policy", sitting.file("policy.yaml", policy))


def _litellm(sitting: Sitting, upstream: Server) -> Server:
    model = {"model": "openai/small-model", "api_base": f"http://127.0.0.1:{upstream.port}/v1", "api_key": "mock"}
    config = {
        "model_list": [{"model_name": "small-model", "litellm_params": model}],
        "general_settings": {"master_key": KEY},
        "litellm_settings": {"telemetry": False},
    }
    port, path = free_port(), sitting.file("litellm.yaml", json.dumps(config))
    offline = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOG": "ERROR", "no_proxy": "127.0.0.1"}
    flags = ["--config", str(path), "--host", "127.0.0.1", "--port", str(port), "--telemetry", "False"]
    return sitting.server([LITELLM / "bin/litellm", *flags], port, env=offline)


def _request(path: str) -> str:
    return post(path, PROMPT, {"Authorization": f"Bearer {KEY}"})


def _cpu(sitting: Sitting, servers: dict[str, Server], path: str, seconds: float) -> dict[str, float]:
    rounds = {
        name: cpu_per_request(sitting, it, [_request(path)], seconds, connections=16) for name, it in servers.items()
    }
    return sitting.compare(rounds, 5)


def _cpu_of_slow(server: Server) -> float:
    """A fixed number of requests, because a timed round would end with most of them unfinished."""
    with ThreadPoolExecutor(16) as threads:

        def one_round(requests: int) -> float:
            before = server.cpu_seconds()
            statuses = set(threads.map(lambda _: _call(server, CHAT)[0].status, range(requests)))
            if statuses != {200}:
                raise BenchError(f"not every request was answered: {statuses}")
            return (server.cpu_seconds() - before) * 1e6 / requests

        # LiteLLM loads much of itself during its first requests.
        one_round(48)
        return one_round(160)


def _call(server: Server, path: str, prompt: object = PROMPT) -> tuple[http.client.HTTPResponse, bytes]:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=30)) as connection:
        headers = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"}
        connection.request("POST", path, json.dumps(prompt), headers)
        response = connection.getresponse()
        return response, response.read()


def _shared_budget(sitting: Sitting, mock: Server) -> list[Row]:
    store = redis_url(sitting)
    nodes = [_proxy(sitting, mock, _policy(sitting, "$0.25", store)) for _ in range(3)]
    with ThreadPoolExecutor(200) as threads:
        statuses = set(threads.map(lambda number: _call(nodes[number % 3], f"/slow{CHAT}")[0].status, range(200)))
    # A node does not wait for Redis to take a settlement.
    time.sleep(0.2)
    refusal, _ = _call(nodes[0], CHAT, {**PROMPT, "max_tokens": 1_000_000})
    spent = 250_000_000 - int(refusal.headers["X-RateLimit-Remaining"])
    inputs, outputs = json.loads(_call(mock, "/bill")[1])
    billed = inputs * 500 + outputs * 2_000
    if statuses != {200, 429}:
        raise BenchError(f"the budget should admit some requests and refuse others, but the statuses were {statuses}")
    work = "200 parallel requests on 3 nodes"
    return [
        Row(f"{work}: spend", "cents", spent / 1e7, "the budget", 25),
        Row(f"{work}: difference from the mock's own sum", "nanodollars", abs(spent - billed)),
    ]


def _kilobytes_for_stream(server: Server) -> float:
    def resident() -> int:
        return int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[0]) * 1024

    before, request = resident(), _request(f"/open{CHAT}").encode()
    with contextlib.ExitStack() as streams:
        for _ in range(STREAMS):
            stream = streams.enter_context(socket.create_connection(("127.0.0.1", server.port), timeout=10))
            stream.sendall(request)
            if not (head := stream.recv(4096)).startswith(b"HTTP/1.1 200"):
                raise BenchError(f"a stream did not open: {head!r}")
        return (resident() - before) / STREAMS / 1000


def measure(sitting: Sitting) -> Iterator[Row]:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    fixed = nginx(sitting, f"default_type application/json; return 200 '{json.dumps(ANSWER)}';", core=LOAD_CORE)
    port = free_port()
    mock = sitting.server([sys.executable, "-P", ROOT / "bench/harness/llm_mock.py", port], port, LOAD_CORE)

    def pair(upstream: Server) -> dict[str, Server]:
        return {"llm": _proxy(sitting, upstream, _policy(sitting)), "plain": _proxy(sitting, upstream, PLAIN)}

    on_file = _proxy(sitting, fixed, _policy(sitting, store=f"file:{sitting.folder / 'counts'}"))
    whole = _cpu(sitting, {**pair(fixed), "file": on_file}, CHAT, seconds=0.4)
    streamed = _cpu(sitting, pair(mock), f"/stream{CHAT}", seconds=1)
    memory = {name: _kilobytes_for_stream(server) for name, server in pair(mock).items()}
    chat, plain = "A 4 kB chat request with a JSON answer, CPU", "the plain proxy"
    yield Row(chat, "µs", whole["llm"], plain, whole["plain"])
    yield Row("The same on the file store, a budget's default", "µs", whole["file"], plain, whole["plain"])
    with sitting.part("LiteLLM"):
        litellm = _cpu_of_slow(_litellm(sitting, fixed))
        yield Row(chat, "µs", whole["llm"], "LiteLLM 1.108's proxy, which also translates", litellm)
    yield Row("A stream of 1,000 events, CPU", "µs", streamed["llm"], plain, streamed["plain"])
    yield Row("2,000 open streams, memory for each", "kB", memory["llm"], plain, memory["plain"])
    yield from _shared_budget(sitting, mock)
