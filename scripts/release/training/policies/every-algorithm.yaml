# An API that uses every algorithm, and most ways of choosing a counter and its limit.
attributes: [tokens]
identity:
  jwt: {secret: "${JWT_SECRET}", claims: {tier: plan}}
exempt: [{path: /healthz}]
block: [{ip: 203.0.113.0/24}]

rules:
  - name: api
    limit: [40/s, 600/hour]
    tiers: {premium: 3x, anonymous: 0.5x, internal: unlimited}
    degrade: 20
  - name: quota
    match: {user: "*"}
    limit: 50000/month
    history: true
  - name: search
    match: {path: /search}
    algorithm: sliding_window
    limit: 60/minute
  - name: writes
    match: {method: [POST, PUT], path: /items/**}
    key: [user, method]
    algorithm: fixed_window
    limit: 30/10m
  - name: item
    match: {path: "/items/{id}"}
    key: path.id
    algorithm: leaky_bucket
    limit: 2000/s
  - name: login
    match: {method: POST, path: /login}
    key: ip
    algorithm: sliding_log
    limit: 5/15m
    count: failures
  - name: exports
    match: {path: "/reports/{id}/export"}
    concurrency: 2
    cost: tokens
    estimate: 500
    limit: 100000/hour
  - name: stricter
    match: {path: /search}
    limit: 10/minute
    shadow: true
