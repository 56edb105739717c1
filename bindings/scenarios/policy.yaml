# A busy test machine must not look like an outage.
store_timeout: 30s
trusted_proxies: [127.0.0.1]
attributes: [tokens]
docs_url: https://example.com/limits
cors: [https://app.example]
exempt: [{path: /p/basic, header.x-probe: "*"}]
block: [{ip: 192.0.2.0/24}]

rules:
  - {name: basic, match: {path: /p/basic}, limit: 3/hour, tiers: {premium: 2x, internal: unlimited}}
  - {name: address, match: {path: /p/address}, key: ip, limit: 2/hour}
  - {name: keyed, match: {path: /p/keyed}, key: [header.x-org, query.project, cookie.sid], limit: 1/hour}
  - {name: writes, match: {method: POST, path: /p/writes}, limit: 1/hour}
  - {name: each, match: {path: /p/both}, limit: 2/hour}
  - {name: site, match: {path: /p/both}, key: global, limit: 10/hour}
  - {name: degrade, match: {path: /p/degrade}, limit: 1/hour, degrade: 1}
  - {name: login, match: {path: [/p/login, /throw]}, algorithm: sliding_log, limit: 2/hour, count: failures}
  - {name: sign-in, match: {method: POST, path: /login}, key: ip, limit: 3/hour, count: failures}
  - {name: tokens, match: {path: /p/tokens}, cost: tokens, estimate: 100, limit: 1000/240h}
  - {name: queue, match: {path: /p/queue}, algorithm: leaky_bucket, limit: 5/s}
  - {name: shadow, match: {path: /p/shadow}, limit: 1/hour, shadow: true}
  - {name: slots, match: {path: [/hold, /p/slots, /throw]}, concurrency: 2}
  - {name: app, match: {path: /stacked}, limit: 4/hour}
  - {name: together, match: {path: /p/together}, limit: 100/24h}
