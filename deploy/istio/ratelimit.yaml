# Weirgate in the place of envoyproxy/ratelimit, with the same ConfigMap, variables and ports.
apiVersion: v1
kind: ConfigMap
metadata: {name: ratelimit-config, namespace: default}
data:
  config.yaml: |
    domain: ingress
    descriptors:
      - key: remote_address
        rate_limit: {unit: minute, requests_per_unit: 100}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ratelimit, namespace: default}
spec:
  replicas: 2
  selector: {matchLabels: {app: ratelimit}}
  template:
    metadata: {labels: {app: ratelimit}}
    spec:
      # The wait below, the server's 25 s for requests in progress, and a margin.
      terminationGracePeriodSeconds: 40
      containers:
        - name: ratelimit
          image: weirgate
          imagePullPolicy: IfNotPresent
          # The NetworkPolicy below keeps strangers out.
          args: [serve, --no-auth]
          env:
            - {name: RUNTIME_ROOT, value: /data}
            - {name: RUNTIME_SUBDIRECTORY, value: ratelimit}
            - {name: REDIS_URL, value: "redis:6379"}
          ports:
            - {name: http, containerPort: 8080}
            - {name: grpc, containerPort: 8081}
          # A stopping pod gets traffic until every proxy has heard of it, so SIGTERM must wait. Needs Kubernetes 1.30.
          lifecycle: {preStop: {sleep: {seconds: 10}}}
          readinessProbe: {grpc: {port: 8081}}
          livenessProbe: {httpGet: {path: /healthcheck, port: http}}
          volumeMounts:
            - {name: config, mountPath: /data/ratelimit/config}
            - {name: state, mountPath: /var/lib/weirgate}
      volumes:
        - {name: config, configMap: {name: ratelimit-config}}
        # The counters are in Redis.
        - {name: state, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata: {name: ratelimit, namespace: default}
spec:
  selector: {app: ratelimit}
  ports:
    - {name: grpc, port: 8081}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: ratelimit, namespace: default}
spec:
  podSelector: {matchLabels: {app: ratelimit}}
  ingress:
    - from:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: istio-system}}
          podSelector: {matchLabels: {istio: ingressgateway}}
      ports: [{port: 8081}]
