apiVersion: apps/v1
kind: Deployment
metadata:
  name: nbstream-worker
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/component: worker}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9100"
    spec:
      # For a Service named nbstream, Kubernetes would set NBSTREAM_PORT to a tcp:// address.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: secrets
          secret: {secretName: nbstream-worker, defaultMode: 288} # 0440
        - name: tmp
          emptyDir: {sizeLimit: 64Mi}
      # On SIGTERM a worker finishes its batch and leaves the group.
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/component: worker}
      containers:
        - name: worker
          image: nbstream
          args: [worker]
          envFrom:
            - configMapRef: {name: nbstream}
          env:
            - {name: NBSTREAM_HTTP_PORT, value: "9100"}
            - name: NBSTREAM_KAFKA_USERNAME
              valueFrom:
                secretKeyRef: {name: nbstream-worker, key: kafka-username}
          ports:
            - {name: http, containerPort: 9100}
          # Ten minutes to load a large model and join the group.
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          # This fails for a stuck loop, and not for an outage that a restart would not end.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          # A worker keeps about one core busy, and holds the whole vocabulary in memory.
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secrets, mountPath: /etc/nbstream, readOnly: true}
            - {name: tmp, mountPath: /tmp}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nbstream-worker
spec:
  # This also protects workers that are not ready because Redis is away: they still score, and
  # their replacements could not start.
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: worker}
