# One pod with its counters on a volume. For several pods, see redis.yaml.
#   kubectl create secret generic weirgate --from-literal=token="$(openssl rand -hex 32)"
apiVersion: v1
kind: ConfigMap
metadata: {name: weirgate}
data:
  weirgate.yaml: |
    rules:
      - name: api
        limit: [100/minute, 100000/month]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: weirgate}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: weirgate}
spec:
  # A second pod would count apart from the first.
  replicas: 1
  strategy: {type: Recreate}
  selector: {matchLabels: {app: weirgate}}
  template:
    metadata: {labels: {app: weirgate}}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      # The wait below, the server's 25 s for requests in progress, and a margin.
      terminationGracePeriodSeconds: 40
      containers:
        - name: weirgate
          image: weirgate
          imagePullPolicy: IfNotPresent
          args: [serve, --policy, /etc/weirgate/weirgate.yaml, --listen, "0.0.0.0:8080", --admin-listen, "0.0.0.0:9090"]
          env:
            - {name: WEIRGATE_TOKEN, valueFrom: {secretKeyRef: {name: weirgate, key: token}}}
          ports:
            - {name: api, containerPort: 8080}
            - {name: admin, containerPort: 9090}
          # A stopping pod gets traffic until every proxy has heard of it, so SIGTERM must wait. Needs Kubernetes 1.30.
          lifecycle: {preStop: {sleep: {seconds: 10}}}
          readinessProbe: {httpGet: {path: /healthz, port: api}}
          livenessProbe: {httpGet: {path: /healthz, port: api}}
          resources: {requests: {cpu: 250m, memory: 384Mi}, limits: {memory: 512Mi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            # The whole folder: a subPath mount would never see a change.
            - {name: policy, mountPath: /etc/weirgate}
            - {name: state, mountPath: /var/lib/weirgate}
      volumes:
        - {name: policy, configMap: {name: weirgate}}
        - {name: state, persistentVolumeClaim: {claimName: weirgate}}
---
apiVersion: v1
kind: Service
metadata: {name: weirgate}
spec:
  selector: {app: weirgate}
  ports:
    - {name: api, port: 8080}
    - {name: admin, port: 9090}
