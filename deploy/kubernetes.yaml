# One Planwire server on SQLite. docs/guides/install.md has the steps, and makes the Secret.
# This has never been run. scripts/check-deploy holds its fields and types to the models of Kubernetes's own Python
# client, and compares it with the Dockerfile.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: planwire
# A pull's code could read the token.
automountServiceAccountToken: false
---
apiVersion: v1
kind: Service
metadata:
  name: planwire
spec:
  selector:
    app.kubernetes.io/name: planwire
  ports:
    - { name: http, port: 4141, targetPort: http }
  # A server that drains is not ready, but still takes webhooks. Remove this once there are replicas to take them.
  publishNotReadyAddresses: true
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: planwire
spec:
  serviceName: planwire
  # More than one needs PLANWIRE_DATABASE_URL_FILE and PLANWIRE_PLAN_KEY_FILE.
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: planwire
  template:
    metadata:
      labels:
        app.kubernetes.io/name: planwire
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "4141"
        prometheus.io/path: /metrics
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
    spec:
      serviceAccountName: planwire
      # The Service would otherwise add variables of its own that begin with PLANWIRE_.
      enableServiceLinks: false
      # An apply dies with its pod, so this outlasts limits.apply_time. An idle server stops at once.
      terminationGracePeriodSeconds: 21900
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: planwire
          image: planwire:latest
          imagePullPolicy: IfNotPresent
          env:
            - { name: PLANWIRE_REPO, value: acme/infra }
            - { name: PLANWIRE_SLACK_CHANNEL, value: C0123456789 }
            - { name: PLANWIRE_CONFINEMENT, value: required }
            # The whole folder, as every key of the Secret is in it, whether Planwire reads that key or not.
            - { name: PLANWIRE_HIDDEN, value: /run/planwire }
            - { name: PLANWIRE_FORGE_TOKEN_FILE, value: /run/planwire/forge-token }
            - { name: SLACK_APP_TOKEN_FILE, value: /run/planwire/slack-app-token }
            - { name: SLACK_BOT_TOKEN_FILE, value: /run/planwire/slack-bot-token }
          ports:
            - { name: http, containerPort: 4141 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 5
            failureThreshold: 120
          # Patient, because a restart kills any running apply.
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 10
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
          # The limits decide how many projects run at a time: one for each core, if each has 1.5 GiB.
          resources:
            requests: { cpu: "1", memory: 4Gi }
            limits: { cpu: "2", memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/planwire }
            - { name: secrets, mountPath: /run/planwire, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: secrets
          secret: { secretName: planwire, defaultMode: 0440 }
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
