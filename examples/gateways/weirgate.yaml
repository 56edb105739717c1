# A policy for any of these gateways: weirgate serve --policy weirgate.yaml
exempt: [{path: /healthz}]

rules:
  - name: api
    key: ip
    limit: 100/minute
  - name: login
    match: {method: POST, path: /login}
    key: ip
    algorithm: sliding_log
    limit: 5/15m
