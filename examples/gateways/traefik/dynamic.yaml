# For Traefik's file provider. Put the `weirgate` middleware on each router to be limited.
http:
  middlewares:
    weirgate:
      chain:
        middlewares: [weirgate-before, weirgate-ask, weirgate-after]
    weirgate-before:
      headers:
        customRequestHeaders:
          # Behind a load balancer that Traefik trusts, a client's own values of these would survive.
          X-Forwarded-Method: ""
          X-Forwarded-Host: ""
          X-Forwarded-Uri: ""
          # Weirgate-Token: TOKEN
    weirgate-ask:
      forwardAuth:
        address: http://127.0.0.1:8080/v1/forward-auth
        # Passes on the X-Forwarded-For of the entry point's `forwardedHeaders.trustedIPs`, and of nobody else.
        trustForwardHeader: true
        # X-Forwarded-Host was removed above, and this puts back the true one.
        authResponseHeaders: [Weirgate-Degraded, Weirgate-Ticket, Weirgate-User, Weirgate-Tier, X-Forwarded-Host]
    weirgate-after:
      headers:
        customRequestHeaders:
          Weirgate-Token: ""

  routers:
    app:
      rule: PathPrefix(`/`)
      middlewares: [weirgate]
      service: app

  services:
    app:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000
