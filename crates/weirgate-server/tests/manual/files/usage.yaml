attributes: [org]
rules:
  - {name: api, limit: [20/s, 1000/month], tiers: {pro: 10x}, history: true}
  - {name: spend, match: {org: "*"}, key: org, cost: $1, limit: $100/month}
