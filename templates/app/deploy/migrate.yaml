# Run this with the new image before each rollout:
#   kubectl replace --force -f deploy/migrate.yaml
#   kubectl wait --for=condition=complete --timeout=10m -f deploy/migrate.yaml
apiVersion: batch/v1
kind: Job
metadata:
  name: "{{kube_name}}-migrate"
spec:
  backoffLimit: 2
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
          command: [migrate]
          env:
            - name: IGO_ENV
              value: production
          envFrom:
            - secretRef:
                name: "{{kube_name}}"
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
