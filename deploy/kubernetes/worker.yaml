apiVersion: apps/v1
kind: Deployment
metadata:
  name: oddear-worker
spec:
  selector:
    matchLabels:
      app: oddear-worker
  template:
    metadata:
      labels:
        app: oddear-worker
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      terminationGracePeriodSeconds: 15
      # Service links would set ODDEAR_* variables, which oddear refuses as mistyped settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: worker
          image: oddear
          args: [worker, --metrics-host, 0.0.0.0, --metrics-port, "9464"]
          envFrom:
            - configMapRef:
                name: oddear
            - secretRef:
                name: oddear-kafka
                optional: true
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          ports:
            - name: metrics
              containerPort: 9464
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 5
            failureThreshold: 24
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 4Gi}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: oddear-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app: oddear-worker
