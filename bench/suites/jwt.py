"""A repeated JWT.

`/v1/check` for 1,000 users, each with an RS256 token. A token with another's signature is never cached, so it shows
what verifying every request would cost.
"""

import base64
import json
import subprocess
from pathlib import Path

from harness import Row, Sitting, cpu_per_request, need_apt, post

USERS = 1_000
RULES = "rules: [{name: api, limit: 1000000/s}]"


def install() -> None:
    need_apt("wrk", "wrk")
    need_apt("openssl", "openssl")


def _openssl(*arguments: str | Path, data: bytes = b"") -> bytes:
    return subprocess.run(["openssl", *arguments], input=data, capture_output=True, check=True).stdout


def _encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def _token(key: Path, user: int) -> tuple[str, str]:
    """The signed text, and its signature."""
    claims = {"sub": f"user-{user}", "iss": "https://id.example.com/", "aud": "api", "exp": 1 << 32}
    text = ".".join(_encode(json.dumps(part).encode()) for part in [{"alg": "RS256", "typ": "JWT"}, claims])
    return text, _encode(_openssl("dgst", "-sha256", "-sign", key, data=text.encode()))


def _check(text: str, signature: str, **attributes: str) -> str:
    return post("/v1/check", {"header.authorization": f"Bearer {text}.{signature}", **attributes})


def measure(sitting: Sitting) -> list[Row]:
    key = sitting.file("private.pem", _openssl("genrsa", "2048"))
    public = sitting.file("public.pem", _openssl("pkey", "-pubout", "-in", key))
    tokens = [_token(key, user) for user in range(USERS)]
    identity = f"identity: {{jwt: {{public_key: {public}, audience: api}}}}"
    # Only a token that verifies gets past this block.
    strict = f"{identity}\nblock: {{tier: anonymous}}\n{RULES}"
    work = {
        "repeated": (strict, [_check(*token) for token in tokens]),
        "verified": (f"{identity}\n{RULES}", [_check(text, tokens[0][1]) for text, _ in tokens[1:]]),
        "named": (RULES, [_check(*token, user=f"user-{user}") for user, token in enumerate(tokens)]),
    }
    contenders = {
        name: cpu_per_request(sitting, sitting.weirgate("serve", "--policy", sitting.file("p.yaml", policy)), requests)
        for name, (policy, requests) in work.items()
    }
    cpu = sitting.compare(contenders, 7)
    label = "`/v1/check` with a repeated RS256 token, server CPU"
    return [
        Row(label, "µs", cpu["repeated"], "verifying each time", cpu["verified"]),
        Row("The same", "µs", cpu["repeated"], "`user` given, with no `identity`", cpu["named"]),
    ]
