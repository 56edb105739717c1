rules:
  - name: site
    limit: 100/minute
