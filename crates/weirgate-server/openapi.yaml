openapi: 3.1.0
info:
  title: Weirgate
  version: 0.2.0
  summary: The decision API and the admin API
  description: >-
    Bodies are read as JSON whatever their Content-Type. A listener that was given a token needs it on every path
    under /v1. One that was not refuses requests from web pages with 403.
  license: {name: MIT OR Apache-2.0, identifier: MIT OR Apache-2.0}
servers:
  - {url: "http://127.0.0.1:9090", description: "--admin-listen"}
security: [{}, {token: []}]
tags:
  - {name: decisions, description: "On --listen of `weirgate serve`."}
  - {name: admin, description: "On --admin-listen of `weirgate serve` and `weirgate proxy`."}

paths:
  /v1/check:
    servers: &main [{url: "http://127.0.0.1:8080", description: "--listen"}]
    post:
      operationId: check
      tags: [decisions]
      summary: Decide a request, and charge it if it is allowed
      requestBody: {$ref: "#/components/requestBodies/Request"}
      responses: &decided
        "200": {$ref: "#/components/responses/Decision", description: Allowed}
        "429": {$ref: "#/components/responses/Decision", description: Over a limit}
        "503": {$ref: "#/components/responses/Decision", description: "The store failed, and a rule says deny"}
        "403":
          description: The client is blocked or banned, or the caller is a web page
          content:
            application/json: {schema: {$ref: "#/components/schemas/Decision"}}
            application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/peek:
    servers: *main
    post:
      operationId: peek
      tags: [decisions]
      summary: Answer as /v1/check would, and charge nothing
      requestBody: {$ref: "#/components/requestBodies/Request"}
      responses: *decided
  /v1/batch:
    servers: *main
    post:
      operationId: batch
      tags: [decisions]
      summary: Decide many requests, in order
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: array, maxItems: 10000, items: {$ref: "#/components/schemas/Attributes"}}
            example: [{user: ann}, {user: bob, cost: 2}]
      responses:
        "200":
          description: For each request, its decision or the reason why it has none
          content:
            application/json:
              schema:
                type: array
                items:
                  oneOf:
                    - $ref: "#/components/schemas/Decision"
                    - type: object
                      required: [allowed, error]
                      properties: {allowed: {const: false}, error: {type: string}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/settle:
    servers: *main
    post:
      operationId: settle
      tags: [decisions]
      summary: Free a ticket's slots, and report its outcome and true costs
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [ticket]
              properties:
                ticket: {type: string}
                status: {type: integer, minimum: 100, maximum: 999, description: The status of the response}
                success: {type: boolean, description: Wins over the status}
              additionalProperties: {type: integer, minimum: 0, description: The true value of a cost attribute}
      responses:
        "200":
          description: Settled
          content:
            application/json: {schema: {type: object, required: [settled], properties: {settled: {const: true}}}}
        "404": {$ref: "#/components/responses/Problem", description: The ticket has expired or is already settled}
        default: {$ref: "#/components/responses/Problem"}
  /v1/renew:
    servers: *main
    post:
      operationId: renew
      tags: [decisions]
      summary: Extend a ticket's slots by slot_timeout
      requestBody:
        required: true
        content:
          application/json: {schema: {type: object, required: [ticket], properties: {ticket: {type: string}}}}
      responses:
        "200":
          description: Renewed
          content:
            application/json: {schema: {type: object, required: [renewed], properties: {renewed: {const: true}}}}
        "404": {$ref: "#/components/responses/Problem", description: The slots are gone}
        default: {$ref: "#/components/responses/Problem"}
  /v1/load:
    servers: *main
    post:
      operationId: reportLoad
      tags: [decisions]
      summary: Report the load that this server's rules follow
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/Load"}, example: {load: 0.8}}
      responses:
        "200":
          description: Taken
          content:
            application/json: {schema: {$ref: "#/components/schemas/Load"}}
        "409": {$ref: "#/components/responses/Problem", description: "The policy's load_source takes no reports"}
        default: {$ref: "#/components/responses/Problem"}

  /healthz:
    get:
      operationId: health
      tags: [admin]
      summary: Whether the process serves, whatever the state of the store
      description: "`weirgate serve` also answers this on --listen."
      security: []
      responses:
        "200":
          description: It does
          content:
            application/json: {schema: {type: object, required: [status], properties: {status: {const: ok}}}}
  /metrics:
    get:
      operationId: metrics
      tags: [admin]
      summary: Prometheus metrics
      security: []
      responses:
        "200":
          description: The text format, version 0.0.4
          content:
            text/plain: {schema: {type: string}}
  /v1/status:
    get:
      operationId: status
      tags: [admin]
      summary: This node's totals, its store's health, its load and its reloads
      responses:
        "200":
          description: The figures
          content:
            application/json: {schema: {$ref: "#/components/schemas/Status"}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/policy:
    get:
      operationId: policy
      tags: [admin]
      summary: The rules in force, without values that may be secret
      responses:
        "200":
          description: The policy
          content:
            application/json:
              schema:
                type: object
                required: [path, fingerprint, client_names, rules]
                properties:
                  path: {type: [string, "null"]}
                  fingerprint: {$ref: "#/components/schemas/Fingerprint"}
                  client_names: {type: boolean}
                  rules: {type: array, items: {$ref: "#/components/schemas/Rule"}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/history:
    get:
      operationId: history
      tags: [admin]
      summary: The fleet's traffic in each second of the last five minutes
      description: A second is given once every node has had time to report it, which takes about three seconds.
      parameters:
        - {name: after, in: query, description: Only points later than this, schema: {$ref: "#/components/schemas/Time"}}
      responses:
        "200":
          description: Oldest first
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  required: [time_ms, span_ms, requests, rules]
                  properties:
                    time_ms: {$ref: "#/components/schemas/Time", description: The end of the span}
                    span_ms: {$ref: "#/components/schemas/Count"}
                    requests: {$ref: "#/components/schemas/Counts"}
                    rules:
                      description: The rules that decided most in the span, up to 100 counts from each node
                      type: object
                      additionalProperties: {$ref: "#/components/schemas/Counts"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/top:
    get:
      operationId: top
      tags: [admin]
      summary: The fleet's heaviest clients of the last five to ten minutes
      responses:
        "200":
          description: Heaviest first
          content:
            application/json:
              schema:
                type: object
                required: [by_use, by_refusals, since_ms, until_ms, nodes, problem]
                properties:
                  by_use: {type: array, maxItems: 100, items: {$ref: "#/components/schemas/TopClient"}}
                  by_refusals:
                    description: What shadow rules would refuse of a client is a row of its own
                    type: array
                    maxItems: 100
                    items: {$ref: "#/components/schemas/TopClient"}
                  since_ms: {$ref: "#/components/schemas/Time", description: "When the lists begin"}
                  until_ms: {$ref: "#/components/schemas/Time"}
                  nodes: {$ref: "#/components/schemas/Nodes"}
                  problem: {$ref: "#/components/schemas/FleetProblem"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/nodes:
    get:
      operationId: nodes
      tags: [admin]
      summary: The running processes that share this node's store and namespace
      responses:
        "200":
          description: This node, and then the others by name
          content:
            application/json:
              schema:
                type: object
                required: [nodes, problem]
                properties:
                  nodes: {$ref: "#/components/schemas/Nodes"}
                  problem: {$ref: "#/components/schemas/FleetProblem"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/explain:
    post:
      operationId: explain
      tags: [admin]
      summary: Say what would become of a request and why, and charge nothing
      requestBody: {$ref: "#/components/requestBodies/Request"}
      responses:
        "200":
          description: The decision, and each matching rule as it stands before the request
          content:
            application/json:
              schema:
                type: object
                required: [outcome, decision, exempt, tier, bans, rules]
                properties:
                  outcome: {$ref: "#/components/schemas/Outcome"}
                  decision: {$ref: "#/components/schemas/Decision"}
                  exempt: {type: boolean}
                  tier: {type: [string, "null"]}
                  bans: {$ref: "#/components/schemas/Bans"}
                  rules: {type: array, items: {$ref: "#/components/schemas/Standing"}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/inspect:
    post:
      operationId: inspect
      tags: [admin]
      summary: What a client has left, what has lately refused it, and when a retry passes
      requestBody: {$ref: "#/components/requestBodies/Counters"}
      responses:
        "200":
          description: Its bans and its balances
          content:
            application/json:
              schema:
                type: object
                required: [bans, rules, refusals, since_ms, read_as, matched, left_out, notes]
                properties:
                  refusals:
                    description: What has refused it since since_ms, the latest first. Bans and global rules are included
                    type: array
                    items:
                      type: object
                      required: [rule, outcome, count, limit, last_ms]
                      properties:
                        rule: {type: string, description: "A rule, or block, ban or identity"}
                        outcome: {$ref: "#/components/schemas/Outcome"}
                        count: {$ref: "#/components/schemas/Count"}
                        limit: {type: [string, "null"], description: The limit that made the latest}
                        last_ms: {type: [integer, "null"], format: int64}
                  since_ms: {$ref: "#/components/schemas/Time"}
                  read_as: {$ref: "#/components/schemas/ReadAs"}
                  matched: {$ref: "#/components/schemas/Matched"}
                  left_out: {$ref: "#/components/schemas/LeftOut"}
                  notes: {$ref: "#/components/schemas/Notes"}
                  bans: {$ref: "#/components/schemas/Bans"}
                  rules: {type: array, items: {$ref: "#/components/schemas/Standing"}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/reset:
    post:
      operationId: reset
      tags: [admin]
      summary: Forget what a client has used
      requestBody: {$ref: "#/components/requestBodies/Counters"}
      responses:
        "200":
          description: What was reset
          content:
            application/json:
              schema:
                type: object
                required: [reset, read_as, matched, left_out, notes]
                properties:
                  read_as: {$ref: "#/components/schemas/ReadAs"}
                  matched: {$ref: "#/components/schemas/Matched"}
                  left_out: {$ref: "#/components/schemas/LeftOut"}
                  notes: {$ref: "#/components/schemas/Notes"}
                  reset:
                    type: array
                    items:
                      type: object
                      required: [rule, client, name, was_used]
                      properties:
                        rule: {type: string}
                        client: {$ref: "#/components/schemas/Owner"}
                        name: {$ref: "#/components/schemas/Name"}
                        was_used: {type: boolean, description: "If false, nothing changed"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/lookup:
    post:
      operationId: lookup
      tags: [admin]
      summary: A client's pseudonyms, one for each key that is given
      requestBody: {$ref: "#/components/requestBodies/Client"}
      responses:
        "200":
          description: The pseudonyms
          content:
            application/json:
              schema:
                type: object
                required: [clients]
                properties:
                  clients: {type: array, minItems: 1, items: {$ref: "#/components/schemas/Pseudonym"}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/ban:
    post:
      operationId: ban
      tags: [admin]
      summary: Refuse a client or a range of addresses, on every node within a second
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [key]
              additionalProperties: false
              properties:
                key: {$ref: "#/components/schemas/Key"}
                for: {$ref: "#/components/schemas/Length"}
                expires_ms: {$ref: "#/components/schemas/Expiry", description: "When it ends, in place of `for`"}
            example: {key: 192.0.2.7, for: 1h}
      responses:
        "200":
          description: Banned
          content:
            application/json:
              schema:
                type: object
                required: [ban, replaced, durable, read_as, matched, left_out, notes]
                properties:
                  ban: {$ref: "#/components/schemas/Ban"}
                  replaced: {oneOf: [{$ref: "#/components/schemas/Ban"}, {type: "null"}]}
                  durable: {$ref: "#/components/schemas/Durable"}
                  read_as: {$ref: "#/components/schemas/ReadAs"}
                  matched: {$ref: "#/components/schemas/Matched"}
                  left_out: {$ref: "#/components/schemas/LeftOut"}
                  notes: {$ref: "#/components/schemas/Notes"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/bans:
    get:
      operationId: bans
      tags: [admin]
      summary: The bans in force, by operators and by reputation
      parameters: &page
        - name: search
          in: query
          description: A part of a name, kind or rule, in any letter case; the start of a pseudonym; or an address in a range
          schema: {type: string}
        - {name: offset, in: query, description: How many rows to skip, schema: {type: integer, minimum: 0, default: 0}}
        - {name: limit, in: query, description: The most rows, schema: {type: integer, minimum: 0, maximum: 10000, default: 10000}}
      responses:
        "200":
          description: A page of them, those that last longest first
          content:
            application/json:
              schema:
                type: object
                required: [bans, total, found, next]
                properties:
                  bans: {$ref: "#/components/schemas/Bans"}
                  total: {$ref: "#/components/schemas/Count", description: "How many there are"}
                  found: {$ref: "#/components/schemas/Count", description: "How many of them the search found"}
                  next: {$ref: "#/components/schemas/Next"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/unban:
    post:
      operationId: unban
      tags: [admin]
      summary: Lift a client's ban, and forget its reputation
      description: To undo it within an hour, send a lifted ban's `client` as the `key` of /v1/ban, with its `expires_ms`.
      requestBody: {$ref: "#/components/requestBodies/Client"}
      responses:
        "200":
          description: The bans that it had
          content:
            application/json:
              schema:
                type: object
                required: [lifted, read_as, matched, left_out, notes]
                properties:
                  lifted: {$ref: "#/components/schemas/Bans"}
                  read_as: {$ref: "#/components/schemas/ReadAs"}
                  matched: {$ref: "#/components/schemas/Matched"}
                  left_out: {$ref: "#/components/schemas/LeftOut"}
                  notes: {$ref: "#/components/schemas/Notes"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/forget:
    post:
      operationId: forget
      tags: [admin]
      summary: Drop what the policy's lookup has said of a customer, on every node within a second
      description: >-
        `key` is a user, an API key, or any other value that the application's answer had. What the customer has used is
        kept. It fails with 400 if the policy has no `lookup`.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [key]
              additionalProperties: false
              properties: {key: {$ref: "#/components/schemas/Key"}}
            example: {key: ann}
      responses:
        "200":
          description: The other nodes have been told, whether or not any had an answer
          content:
            application/json:
              schema:
                type: object
                required: [forgotten]
                properties: {forgotten: {type: boolean}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/override:
    post:
      operationId: override
      tags: [admin]
      summary: Give a client another limit under one rule, on every node within a second
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [rule, key, limit]
              additionalProperties: false
              properties:
                rule: {type: string}
                key: {$ref: "#/components/schemas/Key"}
                limit:
                  description: A multiplier such as 3x, unlimited, or rates that replace those of the same window
                  oneOf: [{type: string}, {type: array, minItems: 1, items: {type: string}}]
                for: {$ref: "#/components/schemas/Length"}
                expires_ms: {$ref: "#/components/schemas/Expiry", description: "When it ends, in place of `for`"}
            example: {rule: api, key: acme, limit: 5000/minute, for: 7d}
      responses:
        "200":
          description: Set
          content:
            application/json:
              schema:
                type: object
                required: [override, replaced, limits, before, durable, read_as, matched, left_out, notes]
                properties:
                  replaced: {oneOf: [{$ref: "#/components/schemas/Override"}, {type: "null"}]}
                  limits: {$ref: "#/components/schemas/Limits", description: "All that the client now has under the rule"}
                  before: {$ref: "#/components/schemas/Limits", description: "What it had, as far as that is known"}
                  read_as: {$ref: "#/components/schemas/ReadAs"}
                  matched: {$ref: "#/components/schemas/Matched"}
                  left_out: {$ref: "#/components/schemas/LeftOut"}
                  notes: {$ref: "#/components/schemas/Notes"}
                  override: {$ref: "#/components/schemas/Override"}
                  durable: {$ref: "#/components/schemas/Durable"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/overrides:
    get:
      operationId: overrides
      tags: [admin]
      summary: The overrides that operators have set
      parameters: *page
      responses:
        "200":
          description: A page of them, by rule and name
          content:
            application/json:
              schema:
                type: object
                required: [overrides, total, found, next]
                properties:
                  overrides: {type: array, items: {$ref: "#/components/schemas/Override"}}
                  total: {$ref: "#/components/schemas/Count", description: "How many there are"}
                  found: {$ref: "#/components/schemas/Count", description: "How many of them the search found"}
                  next: {$ref: "#/components/schemas/Next"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/clear-override:
    post:
      operationId: clearOverride
      tags: [admin]
      summary: Remove a client's override
      description: >-
        To undo it within an hour, send the cleared override's `client` as the `key` of /v1/override, with its `rule`,
        `limit` and `expires_ms`.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [rule, key]
              additionalProperties: false
              properties: {rule: {type: string}, key: {$ref: "#/components/schemas/Key"}}
            example: {rule: api, key: acme}
      responses:
        "200":
          description: The override that it had, if any
          content:
            application/json:
              schema:
                type: object
                required: [cleared, read_as, matched, left_out, notes]
                properties:
                  read_as: {$ref: "#/components/schemas/ReadAs"}
                  matched: {$ref: "#/components/schemas/Matched"}
                  left_out: {$ref: "#/components/schemas/LeftOut"}
                  notes: {$ref: "#/components/schemas/Notes"}
                  cleared: {oneOf: [{$ref: "#/components/schemas/Override"}, {type: "null"}]}
        default: {$ref: "#/components/responses/Problem"}
  /v1/usage:
    post:
      operationId: usage
      tags: [admin]
      summary: A page of what one client, or each, has used under a rule with `history`
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [rule]
              additionalProperties: false
              properties:
                rule: {type: string}
                key: {$ref: "#/components/schemas/Key", description: "By default, every client"}
                period: {type: string, description: "Only the periods that start in this year, month or day, such as 2027-01"}
                after: {type: [string, "null"], description: The `next` of the page before}
            example: {rule: plan}
      responses:
        "200":
          description: About 1,000 rows at most, the earliest period first
          content:
            application/json:
              schema:
                type: object
                required: [rows, next]
                properties:
                  rows:
                    type: array
                    items:
                      type: object
                      required: [client, start, end, used, limit]
                      properties:
                        client: {type: [string, "null"], description: "Its name or else its pseudonym; null under a global rule"}
                        start: {type: string, description: "In RFC 3339, on the client's clocks"}
                        end: {type: string, description: The start of the next period}
                        used: {$ref: "#/components/schemas/Count", description: "After settling, and with what credits paid for"}
                        limit: {type: [integer, "null"], format: int64, description: "The last to apply; null if unlimited"}
                        unit: {const: nanodollars, description: Present if the rule counts money}
                  next: {type: [string, "null"], description: Null on the last page. An empty page need not be the last}
        default: {$ref: "#/components/responses/Problem"}
  /v1/grant:
    post:
      operationId: grant
      tags: [admin]
      summary: Give a client credits, which are spent once the rule's calendar quota is
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [rule, amount]
              additionalProperties: false
              properties:
                rule: {type: string}
                key: {$ref: "#/components/schemas/Key", description: A rule whose key is global needs none}
                amount: {type: [integer, string], description: "Such as 5000, 2 GB or $20. Money needs its $"}
                for: {$ref: "#/components/schemas/Length"}
                expires_ms: {$ref: "#/components/schemas/Expiry", description: "When it ends, in place of `for`"}
                id: {type: [string, integer, "null"], description: "Of a client's grants with one id, only the first is made"}
            example: {rule: plan, key: ann, amount: 5000, id: payment-17}
      responses:
        "200":
          description: The grant, or the earlier one with its id
          content:
            application/json:
              schema:
                type: object
                required: [rule, client, name, amount, expires_ms, repeated, credits, durable]
                properties:
                  rule: {type: string}
                  client: {$ref: "#/components/schemas/Owner"}
                  name: {$ref: "#/components/schemas/Name"}
                  amount: {$ref: "#/components/schemas/Count"}
                  expires_ms: {$ref: "#/components/schemas/Expiry"}
                  repeated: {type: boolean, description: "True if the id had been used, so that nothing was added"}
                  credits: {$ref: "#/components/schemas/Count", description: All that the client now has under the rule}
                  unit: {const: nanodollars, description: Present if the rule counts money}
                  durable: {$ref: "#/components/schemas/Durable"}
        default: {$ref: "#/components/responses/Problem"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: "--token for decisions, --admin-token for the admin API"}

  requestBodies:
    Request:
      required: true
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Attributes"}
          example: {user: ann, path: /search, cost: 2}
    Client:
      required: true
      content:
        application/json:
          schema:
            type: object
            required: [key]
            additionalProperties: false
            properties: {key: {$ref: "#/components/schemas/Key"}}
          example: {key: 192.0.2.7}
    Counters:
      required: true
      content:
        application/json:
          schema:
            type: object
            minProperties: 1
            additionalProperties: false
            properties:
              key: {$ref: "#/components/schemas/Key", description: A rule whose key is global needs none}
              rule: {type: string, description: "By default, every rule that counts the client on its own"}
          example: {key: {user: ann, tier: premium}}

  responses:
    Decision:
      description: A decision. The policy's `headers` selects the forms of header.
      headers:
        X-RateLimit-Limit: {description: The capacity of the limit that binds, schema: {type: integer}}
        X-RateLimit-Remaining: {description: What is left of it, schema: {type: integer}}
        X-RateLimit-Reset: {description: "When it is whole again, in Unix seconds", schema: {type: integer}}
        RateLimit: {description: What is left of every limit, schema: {type: string}}
        RateLimit-Policy: {description: Every limit's quota and window, schema: {type: string}}
        Retry-After: {description: "Seconds to wait, on a refusal that a wait can cure", schema: {type: integer}}
      content:
        application/json: {schema: {$ref: "#/components/schemas/Decision"}}
    Problem:
      description: >-
        400 for bad input, 401 without the right token, 403 for a web page or a closed admin API, 413 for a body
        that is too large, and 503 if the store cannot be reached
      content:
        application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}

  schemas:
    Count: {type: integer, format: int64, minimum: 0}
    Time: {type: integer, format: int64, minimum: 0, description: Unix milliseconds}
    Expiry: {type: [integer, "null"], format: int64, description: "Unix milliseconds, or null if it lasts for good"}
    Length: {type: string, description: "How long it lasts, such as 15m or 7d. By default, for good"}
    Durable: {type: boolean, description: "False if the store is memory, so that a restart will lose it"}
    Pseudonym: {type: string, pattern: "^c-[0-9a-f]{12}$"}
    Name:
      description: >-
        The values of the client's key, which may be any text. Null if they may be credentials, are not known, or the
        policy has `client_names: false`
      type: [string, "null"]
    Kind: {type: string, description: "What a name is of: user, ip, `user or ip`, range, or attributes such as `org, ip`"}
    ReadAs: {type: string, description: "How the key was understood, such as user=ann"}
    Matched: {type: boolean, description: "Whether there is any sign of such a client. If not, the key may be mistyped"}
    LeftOut:
      description: The rules that count by something which the key does not give. A ban covers them all the same
      type: array
      items:
        type: object
        required: [rule, key]
        properties: {rule: {type: string}, key: {type: array, items: {type: string}, description: Empty if it is global}}
    Notes: {type: array, items: {type: string}, description: "Whatever else the operator should know, in sentences"}
    Next: {type: [integer, "null"], description: "The offset of the next page, if there is one"}
    Wait: {type: [integer, "null"], format: int64, description: "Milliseconds until a retry passes: 0 if now, null if never"}
    Fingerprint: {type: string, description: "A hash of all of a policy's settings but those of its store"}
    FleetProblem: {type: [string, "null"], description: "Why the other nodes' figures are missing or old, if they are"}
    Nodes:
      type: array
      items:
        type: object
        required:
          [name, program, version, is_self, policies, policy_differs, reload_failed, metrics, started_ms, reported_ms, requests]
        properties:
          name: {type: string, description: "Its WEIRGATE_NODE, or else its host and process id"}
          program: {type: string}
          version: {type: string}
          is_self: {type: boolean, description: Whether it is the node that was asked}
          policies: {type: array, items: {$ref: "#/components/schemas/Fingerprint"}, description: An application may have several}
          policy_differs: {type: boolean, description: Whether none of those is the policy of the node that was asked}
          reload_failed: {type: boolean}
          metrics: {type: boolean, description: "If false, the fleet's figures leave it out"}
          started_ms: {$ref: "#/components/schemas/Time"}
          reported_ms: {$ref: "#/components/schemas/Time"}
          requests: {$ref: "#/components/schemas/Counts", description: "In the last minute"}
    Limits:
      description: Empty if the client is unlimited
      type: array
      items:
        type: object
        required: [name, rate, limit]
        properties:
          name: {type: string}
          rate: {type: string, description: "Such as 100/minute or `5 at once`"}
          limit: {$ref: "#/components/schemas/Count"}
          unit: {const: nanodollars, description: Present if the limit is on money}
    Owner:
      description: Whose counters they are, or null if the rule's key is global
      oneOf: [{$ref: "#/components/schemas/Pseudonym"}, {type: "null"}]
    Outcome:
      type: string
      enum: [allowed, delayed, degraded, unchecked, refused, shadow, unavailable, blocked, banned, unauthenticated]
    Counts:
      type: object
      propertyNames: {$ref: "#/components/schemas/Outcome"}
      additionalProperties: {$ref: "#/components/schemas/Count"}
    Attributes:
      description: "A request: user, ip, path, method, cost, tier, header.NAME and any that the policy declares"
      type: object
      maxProperties: 128
      additionalProperties: {type: [string, number, boolean, "null"]}
    Key:
      description: >-
        A client: its attributes, a pseudonym from any node's lists, an address, or else a value of the first attribute
        of the named rule's key. With no rule named, that is a user. A ban may also be of a range, such as 192.0.2.0/24.
      oneOf: [{type: string}, {type: integer, minimum: 0}, {$ref: "#/components/schemas/Attributes"}]
    Load:
      type: object
      required: [load]
      additionalProperties: false
      properties: {load: {type: number, minimum: 0, maximum: 1}}
    Problem:
      type: object
      required: [title, status, detail]
      properties: {title: {type: string}, status: {type: integer}, detail: {type: string}}
    Decision:
      type: object
      required: [allowed, degraded, delay_ms, retry_after_ms, denied_by, limits]
      properties:
        allowed: {type: boolean}
        degraded: {type: boolean, description: "Allowed, but past the limit: serve something cheaper"}
        delay_ms: {$ref: "#/components/schemas/Count", description: How long to hold an allowed request first}
        retry_after_ms: {type: [integer, "null"], format: int64, description: "0 if allowed; null if no wait can help"}
        denied_by: {type: array, items: {type: string}, description: The rules that refused}
        limits:
          type: array
          items:
            type: object
            required: [name, rule, limit, remaining, reset_ms]
            properties:
              name: {type: string}
              rule: {type: string}
              limit: {$ref: "#/components/schemas/Count", description: The capacity after scaling}
              remaining: {$ref: "#/components/schemas/Count", description: What is left after this decision}
              reset_ms: {$ref: "#/components/schemas/Count", description: The time until it is whole again}
              shadow: {const: true, description: Present if the rule only reports}
              unit: {const: nanodollars, description: "Present if the limit is on money, which is counted in billionths of a dollar"}
        ticket: {type: string, description: Present if there is something to settle}
    Ban:
      type: object
      required: [client, name, kind, automatic, expires_ms]
      properties:
        client: {$ref: "#/components/schemas/Pseudonym"}
        name: {$ref: "#/components/schemas/Name"}
        kind: {$ref: "#/components/schemas/Kind"}
        automatic: {type: boolean, description: Whether its reputation brought the ban}
        expires_ms: {$ref: "#/components/schemas/Expiry"}
    Bans: {type: array, items: {$ref: "#/components/schemas/Ban"}}
    Override:
      type: object
      required: [client, name, kind, rule, limit, expires_ms]
      properties:
        name: {$ref: "#/components/schemas/Name"}
        kind: {$ref: "#/components/schemas/Kind"}
        client: {$ref: "#/components/schemas/Pseudonym"}
        rule: {type: string}
        limit: {type: string}
        expires_ms: {$ref: "#/components/schemas/Expiry"}
    TopClient:
      type: object
      required: [client, name, kind, rule, outcome, count, rules]
      properties:
        name: {$ref: "#/components/schemas/Name"}
        kind: {$ref: "#/components/schemas/Kind"}
        client: {$ref: "#/components/schemas/Pseudonym"}
        rule: {type: string}
        outcome: {$ref: "#/components/schemas/Outcome"}
        count: {$ref: "#/components/schemas/Count", description: "Requests over all rules, each once; an estimate in heavy traffic"}
        rules:
          description: Those that counted most come first. `rule` and `outcome` are those of the first
          type: array
          items:
            type: object
            required: [rule, outcome, count]
            properties:
              rule: {type: string}
              outcome: {$ref: "#/components/schemas/Outcome"}
              count: {$ref: "#/components/schemas/Count"}
    Standing:
      type: object
      required: [rule, client, name, key, terms, assumed, scale, cost, outcome, retry_after_ms, limits]
      properties:
        name: {$ref: "#/components/schemas/Name"}
        retry_after_ms: {$ref: "#/components/schemas/Wait"}
        rule: {type: string}
        client: {$ref: "#/components/schemas/Owner"}
        key: {type: array, items: {type: string}, description: "What it is counted by, in words"}
        terms:
          description: The tier or override that applies
          type: [object, "null"]
          required: [source, limit, expires_ms]
          properties:
            source: {type: string, enum: [tier, client, policy, admin, last], description: "`last` is what last applied to the client"}
            limit: {type: string}
            expires_ms: {$ref: "#/components/schemas/Expiry"}
        assumed: {type: boolean, description: True if a tier or override may apply that the key does not reveal}
        scale: {type: number, description: The multiplier of load and reputation}
        cost: {type: [integer, "null"], format: int64, description: "In an explanation, what the rule would charge"}
        outcome:
          description: In an explanation, what the rule would decide
          oneOf: [{$ref: "#/components/schemas/Outcome"}, {type: "null"}]
        limits:
          description: Empty if the client is unlimited
          type: array
          items:
            type: object
            required: [name, rate, limit, remaining, reset_ms, retry_after_ms, last_refused_ms]
            properties:
              name: {type: string}
              rate: {type: string, description: "Such as 100/minute or `5 at once`"}
              retry_after_ms: {$ref: "#/components/schemas/Wait"}
              last_refused_ms: {type: [integer, "null"], format: int64, description: "When it last refused the client, if lately"}
              limit: {$ref: "#/components/schemas/Count"}
              remaining: {$ref: "#/components/schemas/Count", description: With the credits}
              credits: {$ref: "#/components/schemas/Count", description: Present if the client has been granted any}
              debt: {$ref: "#/components/schemas/Count", description: "What has been used beyond the limit, if anything"}
              oversized_cost: {$ref: "#/components/schemas/Count", description: "The cost of the last refused request, if it can never fit"}
              reset_ms: {$ref: "#/components/schemas/Count"}
              unit: {const: nanodollars, description: "Present if the limit is on money, which is counted in billionths of a dollar"}
    Rule:
      type: object
      required: [name, match, key, limit, algorithm, concurrency, tiers, shadow]
      properties:
        name: {type: string}
        match: {type: [string, "null"], description: "Its match and unless in words, or null for every request"}
        key: {type: array, items: {type: string}, description: Empty if it is global}
        limit: {type: array, items: {type: string}}
        algorithm: {type: string}
        concurrency: {type: [integer, "null"], format: int64}
        tiers: {type: object, additionalProperties: {type: string}}
        shadow: {type: boolean}
    Status:
      type: object
      required: [version, now_ms, started_ms, metrics, requests, load, load_sources, store, reloads]
      properties:
        version: {type: string}
        now_ms: {$ref: "#/components/schemas/Time", description: The store's time}
        started_ms: {$ref: "#/components/schemas/Time"}
        metrics: {type: boolean, description: False under --no-metrics}
        requests: {$ref: "#/components/schemas/Counts", description: Since the start}
        load: {type: number, minimum: 0}
        load_sources: {type: array, items: {type: string, enum: [cpu, upstream, reported]}, description: What the load follows}
        store:
          type: object
          required: [name, keys, bytes, evicted, errors, outage, latency]
          properties:
            name: {type: string}
            keys: {type: [integer, "null"], format: int64}
            bytes: {type: [integer, "null"], format: int64}
            evicted: {$ref: "#/components/schemas/Count"}
            errors: {$ref: "#/components/schemas/Count"}
            outage: {type: [string, "null"], description: The cause of the present outage}
            latency:
              description: In seconds. The memory store is not timed
              type: object
              required: [buckets, beyond, sum]
              properties:
                buckets:
                  description: Each upper bound, and the calls between it and the one before
                  type: array
                  items: {type: array, minItems: 2, maxItems: 2, items: {type: number}}
                beyond: {$ref: "#/components/schemas/Count"}
                sum: {type: number}
        reloads:
          type: object
          required: [succeeded, failed, loaded_ms, error]
          properties:
            succeeded: {$ref: "#/components/schemas/Count"}
            failed: {$ref: "#/components/schemas/Count"}
            loaded_ms: {$ref: "#/components/schemas/Time", description: When the policy in force was loaded}
            error: {type: [string, "null"], description: "Why the latest reload failed, if it did"}
