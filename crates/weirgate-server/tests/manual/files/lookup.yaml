# No request brings a key, so this address is never asked.
identity: {lookup: "http://127.0.0.1:3000/whoami"}
rules: [{name: api, limit: 100/minute}]
