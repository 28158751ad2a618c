# Set the image, then: kubectl apply -f deploy/kubernetes.yaml
# DATABASE_URL and other secrets come from the Secret "{{kube_name}}", if there is one.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "{{kube_name}}"
spec:
  replicas: 3
  # A new pod replaces an old one only after it has stayed ready for this long. So a release that
  # crashes soon after its start does not roll out, and `kubectl rollout status` fails at the deadline.
  minReadySeconds: 15
  progressDeadlineSeconds: 120
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: "{{kube_name}}"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: "{{kube_name}}"
    spec:
      # max_delay + timeout + 5 s. The app waits out the delay itself, so it needs no preStop hook.
      terminationGracePeriodSeconds: {{pod_kill_seconds}}
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: "{{kube_name}}"
          image: "{{kube_name}}:0.1.0"
          # After a failed exit, `kubectl describe pod` shows the end of the log, which names the cause.
          terminationMessagePolicy: FallbackToLogsOnError
          env:
            - name: IGO_ENV
              value: production
            # A busy node may go on routing here after shutdown.delay. Serve on while it does.
            - name: IGO_SHUTDOWN__MAX_DELAY
              value: {{pod_max_delay}}
            # The admin port serves the probes, /in-flight and, after `igo enable metrics`, /metrics.
            # It is not meant to be reached from outside the cluster.
            - name: IGO_ADMIN__HOST
              value: "0.0.0.0"
            - name: IGO_ADMIN__PORT
              value: "9000"
          envFrom:
            - secretRef:
                name: "{{kube_name}}"
                optional: true
          ports:
{{#if http}}
            - name: http
              containerPort: {{port}}
{{/if}}
            - name: admin
              containerPort: 9000
          startupProbe:
            httpGet:
              path: /health/ready
              port: {{probe_port}}
            periodSeconds: 1
            failureThreshold: 60
          # If a load balancer relies on this probe, the probe must fail within shutdown.delay.
          readinessProbe:
            httpGet:
              path: /health/ready
              port: {{probe_port}}
            periodSeconds: 2
            failureThreshold: 2
          # This uses the admin port, which still answers when the main port is at http.max_connections.
          livenessProbe:
            httpGet:
              path: /health/live
              port: admin
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          resources:
            requests:
              cpu: 100m
              memory: 64Mi
            limits:
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
{{#if http}}
---
apiVersion: v1
kind: Service
metadata:
  name: "{{kube_name}}"
spec:
  selector:
    app.kubernetes.io/name: "{{kube_name}}"
  ports:
    - name: http
      port: 80
      targetPort: http
{{/if}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "{{kube_name}}"
spec:
  maxUnavailable: 1
  # Otherwise a pod that keeps crashing would block the drain of its node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: "{{kube_name}}"
