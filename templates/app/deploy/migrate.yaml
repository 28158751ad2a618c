# Run this with the new image before each rollout. The first wait ends when the Job does, and the
# second fails if the Job has failed.
#   kubectl replace --force -f deploy/migrate.yaml
#   kubectl wait --for=jsonpath='{.status.conditions[0].type}' --timeout=-1s -f deploy/migrate.yaml
#   kubectl wait --for=condition=complete --timeout=10s -f deploy/migrate.yaml
apiVersion: batch/v1
kind: Job
metadata:
  name: "{{kube_name}}-migrate"
spec:
  backoffLimit: 2
  # This also ends a Job whose pod never starts. Raise it for a migration that takes longer.
  activeDeadlineSeconds: 1800
  ttlSecondsAfterFinished: 3600
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: migrate
          image: "{{kube_name}}:0.1.0"
          command: [{{migrate}}]
          terminationMessagePolicy: FallbackToLogsOnError
          env:
            - name: IGO_ENV
              value: production
          envFrom:
            - secretRef:
                name: "{{kube_name}}"
                # Without the Secret, migrate says that it needs a URL, and the Job fails.
                optional: true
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
