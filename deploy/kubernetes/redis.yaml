# Turns weirgate.yaml into three pods that count together in your Redis:
#   kubectl patch deployment weirgate --patch-file redis.yaml
spec:
  replicas: 3
  strategy: {type: RollingUpdate}
  template:
    spec:
      containers:
        - name: weirgate
          env:
            - {name: WEIRGATE_STORE, value: "redis://redis:6379"}
      volumes:
        - {name: state, persistentVolumeClaim: null, emptyDir: {}}
