rules:
  - {name: guesses, match: {path: /enter}, key: ip, limit: 2/hour, count: failures}
