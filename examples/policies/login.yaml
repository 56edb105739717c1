# yaml-language-server: $schema=../../docs/policy.schema.json
# Login protection. The application passes `account`, the name that was typed into the form.
attributes: [account]

rules:
  # One address guessing many accounts. A success does not clear this, or logging in to one's own would.
  - name: by-address
    match: {method: POST, path: /login}
    key: ip
    algorithm: sliding_log
    limit: 20/15m
    count: failures
    on_store_failure: deny

  # Many addresses guessing one account.
  - name: by-account
    match: {method: POST, path: /login}
    key: account
    algorithm: sliding_log
    limit: 5/15m
    count: failures
    clear_on_success: true
    on_store_failure: deny

# An address that keeps trying after it is refused is banned, for longer each time.
reputation:
  key: ip
  ban_at: 30
  ban_for: [10m, 1h, 24h]
