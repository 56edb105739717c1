store_timeout: 30s
slot_timeout: 1h
attributes: [tokens, since, account]
reputation: {decay: 1/24h, tighten: {2: 0.5x}, ban_at: 5, ban_for: [24h]}

rules:
  - {name: token_bucket, match: {path: /token_bucket}, limit: 10/24h, tiers: {premium: 3x}}
  - {name: leaky_bucket, match: {path: /leaky_bucket}, algorithm: leaky_bucket, limit: 10/24h, queue: 9}
  - {name: fixed_window, match: {path: /fixed_window}, algorithm: fixed_window, limit: 10/24h}
  - {name: sliding_log, match: {path: /sliding_log}, algorithm: sliding_log, limit: 10/24h}
  - {name: sliding_window, match: {path: /sliding_window}, algorithm: sliding_window, limit: 10/24h}
  - {name: calendar, match: {path: /calendar}, limit: [10/day, 20/week, 30/month, 40/year]}
  - {name: anchored, match: {path: /anchored}, limit: 10/month, anchor: since}
  - {name: slots, match: {path: /slots}, concurrency: 10}
  - {name: sessions, match: {path: /sessions}, concurrency: 10, distinct: session}
  - {name: estimate, match: {path: /estimate}, cost: tokens, estimate: 1000, algorithm: sliding_log, limit: 5000/24h}
  - {name: failures, match: {path: /failures}, key: account, limit: 10/24h, count: failures}
  - {name: degrade, match: {path: /degrade}, limit: 2/24h, degrade: 5}
  - {name: address, match: {path: /address}, key: ip, limit: 10/24h}
  - {name: pair, match: {path: /pair}, key: [user, ip], limit: 10/24h}
  - {name: once, match: {path: /once}, limit: 1/24h}
  - name: classes
    match: {path: /classes}
    key: global
    limit: 100/24h
    classes:
      - {name: paid, match: {tier: premium}, limit: 70/24h, ceiling: 100/24h}
      - {name: free, limit: 30/24h, ceiling: 60/24h}
