# yaml-language-server: $schema=../../docs/policy.schema.json
# A SaaS API with plans. Callers send `X-API-Key`; anyone else is anonymous, and counted by address.
identity:
  api_keys: {file: saas-keys.yaml, fields: [billing_day]}

exempt: [{path: /healthz}]

rules:
  - name: api
    limit: 100/minute
    tiers: {premium: 3x, anonymous: 0.2x, internal: unlimited}
    load: {50%: 0.5x, 80%: 0.2x}
    degrade: 50

  - name: quota
    match: {user: "*"}
    limit: 10000/month
    anchor: billing_day
    tiers: {premium: 1000000/month, internal: unlimited}

  - name: exports
    match: {method: POST, path: "/reports/{id}/export"}
    concurrency: 2
