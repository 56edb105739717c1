policy: login.yaml
cases:
  - name: many addresses cannot guess at one account
    request: {method: POST, path: /login, ip: 192.0.2.<n>, account: ann}
    steps:
      - {repeat: 50, expect: allowed}
      - {repeat: 6, response: 401, expect: {allowed: 5, refused_by: by-account}}
  - name: one address cannot guess at many accounts, and is banned if it keeps trying
    request: {method: POST, path: /login, ip: 192.0.2.9, account: user-<n>}
    steps:
      - {repeat: 50, response: 401, expect: {allowed: 20, refused_by: by-address}}
      - expect: {status: 403}
