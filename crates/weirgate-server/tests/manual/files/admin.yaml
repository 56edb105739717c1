attributes: [org]
rules:
  - {name: api, unless: {path: /login}, limit: 100/hour, tiers: {premium: 3x}}
  - {name: login, match: {path: /login}, key: ip, limit: 5/15m}
  - {name: orgs, match: {org: "*"}, key: org, limit: 1000/hour}
  - {name: site, key: global, limit: 10000/hour}
