# weirgate replay --policy examples/replay/policy.yaml --compare examples/replay/stricter.yaml examples/replay/access.log
exempt: [{path: /healthz}]

rules:
  - name: api
    limit: 10/minute
  - name: login
    match: {method: POST, path: /login}
    key: ip
    algorithm: sliding_log
    limit: 3/15m
    count: failures
