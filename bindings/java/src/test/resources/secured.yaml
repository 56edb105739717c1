rules:
  - {name: api, match: {path: [/public, /private]}, limit: 2/hour}
  - {name: guesses, match: {path: [/login, /guarded]}, key: ip, limit: 2/hour, count: failures}
