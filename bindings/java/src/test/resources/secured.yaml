rules:
  - {name: api, match: {path: [/public, /private]}, limit: 2/hour}
  - {name: guesses, match: {path: [/login, /guarded]}, key: ip, limit: 2/hour, count: failures}
  - {name: members, match: {path: /members}, limit: 5/hour, tiers: {anonymous: 0/hour}}
