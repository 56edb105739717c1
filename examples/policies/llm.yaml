# yaml-language-server: $schema=../../docs/policy.schema.json
# An LLM gateway. A request reserves 2,000 tokens, and is settled at its true `tokens`.
attributes: [org, tokens]

rules:
  - name: requests
    limit: 60/minute

  - name: tokens
    match: {path: /v1/chat/**}
    key: org
    cost: tokens
    estimate: 2000
    limit: [200000/minute, 20000000/day]

  - name: streams
    match: {path: /v1/chat/**}
    key: org
    concurrency: 8
    slot_timeout: 5m
