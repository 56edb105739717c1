# weirgate replay --policy examples/replay/policy.yaml examples/replay/access.log
attributes: [tokens]
exempt: [{path: /healthz}]

rules:
  - name: api
    limit: 30/minute
  - name: login
    match: {method: POST, path: /login}
    key: ip
    algorithm: sliding_log
    limit: 5/15m
    count: failures
  - name: chat
    match: {path: /v1/chat}
    cost: tokens
    estimate: 2000
    limit: 5000/minute
