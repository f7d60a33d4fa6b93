# report: delete nothing, and hold no right to. reap: delete orphans.
mode: report

# The worker pauses once, when it first starts with this, until `olm-gc resume`.
startPaused: false

# No image is published: build one, push it, and name it here.
image:
  repository: olm-gc
  # Empty means the chart's appVersion.
  tag: ""
  # Outranks the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Settings by their flags' names, as in {grace: 1h, exclude: [ClusterRole/legacy-*]}.
config: {}

# The only kinds that it may delete, as in [ClusterRoleBinding, ClusterRole]. Empty means all that it collects.
# The others are still reported.
reapKinds: []

# A ValidatingAdmissionPolicy under which olm-gc's account can delete only objects with OLM's marks or those
# of config.marks, and never system:* or kept ones.
admissionPolicy:
  # auto, true or false. auto means in reap mode, on Kubernetes 1.30 or later.
  enabled: auto
  # Older versions of OLM put no mark on an operator's ServiceAccount. This lets the account delete unmarked
  # ServiceAccounts too, except default and those in kube-system.
  allowUnmarkedAccounts: false

# Where olm-gc may list ConfigMaps, to read the bundles that OLM has unpacked. Of these two, one that the
# cluster lacks is left out. Any other must exist. `helm template` cannot see the cluster and leaves out both,
# unless you name one here.
catalogNamespaces: [olm, openshift-marketplace]

# Lets olm-gc see which ServiceAccounts have a token in use. It asks only for metadata, but RBAC has no such
# limit: this grants list on every Secret, data included.
listSecrets: false

# Without listSecrets, the worker deletes an account this long after its bindings, by when a token in use
# has been noticed. Empty means 30d.
unseenTokenGrace: ""

# More kinds that olm-gc may list, for the owners that config.marks names,
# as in [{apiGroups: [cache.example.com], resources: [memcacheds]}].
extraReadRules: []

worker:
  # Turn it off to run only the CronJob.
  enabled: true
  replicas: 2
  podDisruptionBudget: true

# One-shot sweeps, which delete only when mode is reap and the worker is off.
cronJob:
  enabled: false
  schedule: "17 3 * * *"
  timeZone: ""
  suspend: false
  activeDeadlineSeconds: 3600
  # A PersistentVolumeClaim for backups, which a reaping sweep must have.
  backupClaim: ""
  # The group that may write to that volume. It is left out on OpenShift, which assigns one.
  fsGroup: 65532

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

prometheusRule:
  enabled: false
  labels: {}
  # Where your team reads docs/reference/monitoring.md.
  runbookUrl: ""

# A ConfigMap for Grafana's dashboard sidecar.
grafanaDashboard:
  enabled: false
  # Empty means the release's.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}

networkPolicy:
  enabled: false
  # The peers that may scrape. Empty means any.
  metricsFrom: []
  # The API server's addresses. Empty means any.
  apiServerTo: []
  # A policy sees the port behind the Service kubernetes, which differs between distributions.
  apiServerPorts: [443, 6443, 8443]

resources:
  requests:
    cpu: 50m
    memory: 192Mi
  limits:
    memory: 1Gi

fullnameOverride: ""
# For every object and Pod.
commonLabels: {}
# More variables for the Pods, as in [{name: HTTPS_PROXY, value: "http://proxy:3128"}].
extraEnv: []
podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
# Empty means that the workers prefer different nodes.
affinity: {}
topologySpreadConstraints: []
