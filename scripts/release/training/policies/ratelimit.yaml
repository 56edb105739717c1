# In the format of envoyproxy/ratelimit.
domain: shop
descriptors:
  - key: remote_address
    rate_limit: {unit: hour, requests_per_unit: 200}
  - key: user
    rate_limit: {unit: minute, requests_per_unit: 300}
    descriptors:
      - key: path
        value: /login
        rate_limit: {unit: hour, requests_per_unit: 2}
      - key: path
        value: /items/*
        rate_limit: {unit: second, requests_per_unit: 50}
