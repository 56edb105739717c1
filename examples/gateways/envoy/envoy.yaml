# Envoy on port 8000, in front of an application on port 3000, asking `weirgate serve` on port 8080.
static_resources:
  listeners:
    - name: site
      address:
        socket_address: {address: 127.0.0.1, port_value: 8000}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: site
                # Without this, remote_address is whatever the client writes in X-Forwarded-For.
                use_remote_address: true
                # No client may send a header that the application could take for Weirgate's.
                early_header_mutation_extensions:
                  - name: envoy.http.early_header_mutation.header_mutation
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.http.early_header_mutation.header_mutation.v3.HeaderMutation
                      mutations:
                        - remove_on_match: {key_matcher: {safe_regex: {regex: "weirgate[^a-z0-9].*"}}}
                route_config:
                  virtual_hosts:
                    - name: app
                      domains: ["*"]
                      routes:
                        - match: {prefix: /}
                          route: {cluster: app}
                      rate_limits:
                        # One descriptor with all that a policy reads.
                        - actions:
                            - remote_address: {}
                            - request_headers: {header_name: ":method", descriptor_key: method}
                            - request_headers: {header_name: ":authority", descriptor_key: host}
                            - request_headers: {header_name: ":path", descriptor_key: path}
                            - request_headers: {header_name: x-api-key, descriptor_key: header.x-api-key, skip_if_absent: true}
                            - request_headers: {header_name: authorization, descriptor_key: header.authorization, skip_if_absent: true}
                            # These tell a preflight, and a browser.
                            - request_headers: {header_name: origin, descriptor_key: header.origin, skip_if_absent: true}
                            - request_headers: {header_name: content-length, descriptor_key: header.content-length, skip_if_absent: true}
                            - request_headers: {header_name: accept, descriptor_key: header.accept, skip_if_absent: true}
                            - request_headers:
                                header_name: access-control-request-method
                                descriptor_key: header.access-control-request-method
                                skip_if_absent: true
                        # The address alone, which ratelimit.yaml matches. A policy does not need it.
                        - actions:
                            - remote_address: {}
                http_filters:
                  - name: envoy.filters.http.ratelimit
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                      domain: shop
                      timeout: 0.02s
                      rate_limit_service:
                        transport_api_version: V3
                        grpc_service:
                          envoy_grpc: {cluster_name: weirgate}
                          # initial_metadata: [{key: authorization, value: Bearer TOKEN}]
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
  clusters:
    - name: weirgate
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http2_protocol_options: {}}
      load_assignment:
        cluster_name: weirgate
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: 127.0.0.1, port_value: 8080}
    - name: app
      load_assignment:
        cluster_name: app
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: 127.0.0.1, port_value: 3000}
