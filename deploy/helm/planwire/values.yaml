# docs/guides/kubernetes.md has the steps.

image:
  # Required. There is no ready-made image, so build one and push it to your registry.
  repository: ""
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
# With runners, their namespace needs Secrets of these names too.
imagePullSecrets: []

# A Secret that you have made. The chart makes none.
existingSecret: planwire
# The key of that Secret for each variable. Each is mounted as a file, and named in VARIABLE_FILE. Set one to null to
# leave it out.
secrets:
  PLANWIRE_FORGE_TOKEN: forge-token
  SLACK_APP_TOKEN: slack-app-token
  SLACK_BOT_TOKEN: slack-bot-token

# Variables that are no secret. With no `config` they are all the settings, as in PLANWIRE_REPO: acme/infra.
env: {}
# The text of planwire.toml. The chart sets `listen` and `data_dir`, and hides the Secret from the engine.
config: ""

# More than one needs PostgreSQL: put PLANWIRE_DATABASE_URL and PLANWIRE_PLAN_KEY among the `secrets`.
replicas: 1
persistence:
  size: 20Gi
  # The cluster's default if empty.
  storageClass: ""

# An apply on the server dies with its pod, so this outlasts limits.apply_time. An idle server stops at once.
terminationGracePeriodSeconds: 21900
# The limits decide how many projects the server runs at a time: one for each core, if each has 1.5 GiB.
resources:
  requests: { cpu: "1", memory: 4Gi }
  limits: { cpu: "2", memory: 4Gi }
serviceAccount:
  annotations: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
# For files such as policies and templates.
extraVolumes: []
extraVolumeMounts: []

# It leads to webhooks, Slack's routes, the API, the console, the pages of runs and OIDC. /metrics and /runner stay
# inside.
ingress:
  enabled: false
  host: ""
  className: ""
  annotations: {}
  tlsSecret: ""

serviceMonitor:
  enabled: false
  labels: {}

# Runs plans and applies as Jobs. This needs `config`, to which the chart adds `runner_url` and a [[runner]].
runners:
  enabled: false
  projects: ["**"]
  parallelism: 20
  projectsPerRunner: 1
  # RELEASE-runners if empty. It cannot be the server's, where a Job could mount the server's Secret.
  namespace: ""
  createNamespace: true
  planServiceAccount:
    annotations: {}
  applyServiceAccount:
    annotations: {}
  # The server's image if empty. It has to have the same version of Planwire.
  image: ""
  resources:
    requests: { cpu: "1", memory: 2Gi }
    limits: { memory: 4Gi }
  env: []
  envFrom: []
  # More fields of the pod's spec, such as nodeSelector. Each takes the place of the chart's own.
  podSpec: {}
