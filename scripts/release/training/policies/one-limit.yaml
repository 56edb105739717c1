# The commonest policy. The limit grows with the amount of work, so that about one request in ten is refused.
rules:
  - limit: ${LIMIT}/hour
