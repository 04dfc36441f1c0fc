apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: oddear-review
spec:
  # Its labels are in one SQLite file.
  replicas: 1
  serviceName: oddear-review
  selector:
    matchLabels:
      app: oddear-review
  template:
    metadata:
      labels:
        app: oddear-review
    spec:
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
        - name: review
          image: oddear
          args: [review, --host, 0.0.0.0, --port, "8765", --data-dir, /data/review]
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
          env:
            - name: ODDEAR_REVIEW_PASSWORD
              valueFrom:
                secretKeyRef: {name: oddear-review, key: password}
          ports:
            - name: http
              containerPort: 8765
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            failureThreshold: 24
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: data, mountPath: /data}
      volumes:
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: oddear-review
spec:
  clusterIP: None
  selector:
    app: oddear-review
  ports:
    - {name: http, port: 8765, targetPort: http}
