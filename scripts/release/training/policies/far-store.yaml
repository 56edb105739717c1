# Limits that save trips to Redis.
rules:
  - name: client
    limit: ${LIMIT}/hour
    sync: 100ms
  - name: site
    key: global
    limit: 500000/s
    lease: true
