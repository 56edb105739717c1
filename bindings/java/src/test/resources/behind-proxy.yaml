trusted_proxies: [127.0.0.1]
rules:
  - {name: a, match: {path: /a}, limit: 5/hour}
