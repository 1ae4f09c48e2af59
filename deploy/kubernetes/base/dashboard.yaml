apiVersion: apps/v1
kind: Deployment
metadata:
  name: nbstream-dashboard
spec:
  # The feed and the review queue are in its memory, so two would show different ones.
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/component: dashboard}
  template:
    metadata:
      labels: {app.kubernetes.io/component: dashboard}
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
          secret: {secretName: nbstream-dashboard, defaultMode: 288} # 0440
        - name: tmp
          emptyDir: {sizeLimit: 64Mi}
      containers:
        - name: dashboard
          image: nbstream
          args: [dashboard]
          envFrom:
            - configMapRef: {name: nbstream}
          env:
            - {name: NBSTREAM_HOST, value: 0.0.0.0}
            - {name: NBSTREAM_PORT, value: "8080"}
            - {name: NBSTREAM_TOKEN_FILE, value: /etc/nbstream/token}
            # Add the name of your Ingress.
            - {name: NBSTREAM_ALLOWED_HOSTS, value: nbstream-dashboard}
            - name: NBSTREAM_KAFKA_USERNAME
              valueFrom:
                secretKeyRef: {name: nbstream-dashboard, key: kafka-username}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 24
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secrets, mountPath: /etc/nbstream, readOnly: true}
            - {name: tmp, mountPath: /tmp}
---
apiVersion: v1
kind: Service
metadata:
  name: nbstream-dashboard
spec:
  selector: {app.kubernetes.io/component: dashboard}
  ports:
    - {name: http, port: 8080, targetPort: http}
