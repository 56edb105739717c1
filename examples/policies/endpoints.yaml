# yaml-language-server: $schema=../../docs/policy.schema.json
# A limit for each endpoint. Every rule that matches applies, so all requests count towards the default too.
rules:
  - name: default
    limit: 100/minute
  - name: search
    match: {path: /search}
    limit: 20/minute
  - name: create
    match: {method: POST, path: /items}
    limit: 10/minute
  - name: update
    match: {method: [PUT, PATCH], path: "/items/{id}"}
    limit: 50/minute
