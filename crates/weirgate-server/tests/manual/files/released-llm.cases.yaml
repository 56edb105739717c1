policy: llm.yaml
cases:
  - name: an organisation has 200,000 tokens a minute
    steps:
      - request: {org: acme, user: ann, path: /v1/chat/completions, tokens: 25000}
        repeat: 9
        expect: {allowed: 8, refused_by: tokens}
