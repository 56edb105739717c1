# In the format of envoyproxy/ratelimit: weirgate serve --envoy-config ratelimit.yaml
domain: shop
descriptors:
  - key: remote_address
    rate_limit:
      unit: minute
      requests_per_unit: 100
  - key: remote_address
    value: 10.*
    rate_limit:
      unlimited: true
