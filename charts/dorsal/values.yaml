crds:
  # Install and upgrade the CustomResourceDefinitions with the chart. An uninstall keeps them.
  # Set it to false to manage them yourself, with `kubectl apply -f crds/`.
  install: true

# The namespaces whose tables, Jobs and pools the operator serves. They must exist. Empty means all.
watchNamespaces: []

# How the operator and the workers write their logs: text, or json for one object a line.
logFormat: text

# Whether this is OpenShift, which chooses each pod's user itself. auto asks the cluster; set true or
# false where the chart is rendered with no cluster at hand, as by `helm template`.
openshift: auto

# For the operator's pods and the workers'. The user and the groups default to 65532, except on
# OpenShift. Any other number but 0 works too, as in {runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000}.
podSecurityContext: {}

operator:
  image:
    # No image is published: build it from the Containerfile, and name where you pushed it.
    repository: dorsal-operator
    # Defaults to the chart's appVersion.
    tag: ""
    # Pins the image, as in sha256:0123…, whatever its tag points to.
    digest: ""
    pullPolicy: IfNotPresent
  # Secrets in the release's namespace, as in [{name: registry}].
  imagePullSecrets: []
  # One leads and any others stand by. Queries and running Jobs go on while none is up.
  replicas: 2
  # error, warn, info, debug or trace.
  logLevel: info
  # The operator keeps every Job in memory, so raise the limit if you keep tens of thousands.
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 512Mi}
  # The rest are as for any pod.
  nodeSelector: {}
  tolerations: []
  # By default the replicas prefer different nodes.
  affinity: {}
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}

# What the workers of all pools share. A change replaces each pool's pods one at a time.
worker:
  image:
    repository: dorsal-worker
    # Defaults to the chart's appVersion.
    tag: ""
    digest: ""
    pullPolicy: IfNotPresent
  # For pools that name none of their own. Each pool's namespace must have these Secrets.
  imagePullSecrets: []
  # At debug, every query is logged. At info, only those that fail or take over a second.
  logLevel: info

# What runs mapReduce Jobs, in pools that have python.enabled and name no image of their own.
python:
  image:
    repository: dorsal-python
    # Defaults to the chart's appVersion.
    tag: ""
    digest: ""
    pullPolicy: IfNotPresent

# The spec of the WorkerPool named default, which is made in a namespace when a table or Job first
# needs it. `kubectl explain dpool.spec` lists the fields. A change here leaves existing pools as
# they are: edit those with kubectl.
defaultPool:
  # Set it to false, and tables and Jobs wait until you apply a WorkerPool yourself.
  enabled: true
  workers: 3
  storage:
    size: 10Gi
    # storageClassName: fast-local
  # resources:
  #   requests: {cpu: 4, memory: 16Gi}
  #   limits: {memory: 16Gi}
  # scheduler:
  #   maxRunningJobs: 24
  #   lendIdleThreads: true
  #   shareBy: User
  #   maxSpill: 20Gi
  # repairAfterSeconds: 60
  # python: {enabled: true}

monitoring:
  # For the Prometheus Operator: one PodMonitor for the operator, and one for all workers.
  podMonitors:
    enabled: false
    # By default kube-prometheus-stack wants {release: ITS_RELEASE_NAME} here and on the alerts.
    labels: {}
    # How often to scrape, as in 15s. Defaults to Prometheus' own setting.
    interval: ""
    # Have the operator make one in each pool's namespace, in place of the one for all workers. That suits a
    # Prometheus which ignores a PodMonitor's namespaceSelector. auto means on OpenShift.
    perPool: auto
  # For a Prometheus that finds pods by their prometheus.io/scrape annotation.
  scrapeAnnotations: false
  # For the Prometheus Operator: a PrometheusRule with the rules in files/alerts.yaml.
  alerts:
    enabled: false
    labels: {}
    # Labels for every alert that fires, by which Alertmanager can route it.
    alertLabels: {}
    # The names of alerts to leave out.
    disabled: []
    # Where you serve docs/runbooks.md. With it, each alert links to its entry.
    runbookUrl: ""
  # A ConfigMap with files/dashboard.json, for Grafana's sidecar.
  dashboard:
    enabled: true
    # The sidecar may watch only Grafana's namespace. Defaults to the release's.
    namespace: ""
    labels: {grafana_dashboard: "1"}
    annotations: {}

# NetworkPolicies that close the operator's and each pool's ports to all but these, and to each other.
# They do not limit what the pods may call, nor `dorsal` through a kubeconfig.
networkPolicy:
  enabled: false
  # Who may use SQL, as a NetworkPolicy's `from`. By default, the pods in the pool's own namespace.
  sqlFrom:
    - podSelector: {}
  # Who may scrape metrics.
  metricsFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}

# The ValidatingAdmissionPolicy that holds Jobs and ScheduledJobs to their pool's spec.users.
# Workers apply the caps to queries whatever this says.
userCaps:
  enabled: true
  # An API server cannot apply the policy until it has found the kind WorkerPool, which can take half a
  # minute after an install or its own start. Meanwhile Ignore lets every Job in, and Fail lets none.
  failurePolicy: Ignore

rbac:
  # Add Dorsal's resources to the built-in roles. view sees them, but no rows; edit also manages
  # tables and Jobs and uses SQL; admin also manages pools and others' queries.
  aggregate: true
