# yaml-language-server: $schema=../../docs/policy.schema.json
# A download server. Each class is guaranteed its limit, and borrows what the other leaves idle, up to its ceiling.
rules:
  - name: uplink
    key: global
    cost: response_bytes
    limit: 100 MB/s
    classes:
      - {name: paid, match: {tier: premium}, limit: 70 MB/s, ceiling: 100 MB/s}
      - {name: free, limit: 30 MB/s, ceiling: 60 MB/s}

  - name: each-client
    cost: response_bytes
    limit: 5 MB/s
    tiers: {premium: unlimited}

  - name: connections
    concurrency: 4
