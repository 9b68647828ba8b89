image:
  # No image is published yet, and this name resolves nowhere. Push your own
  # with `make image IMAGE=HOST/REPO:TAG`, and name it here.
  repository: skeg.invalid/skeg
  # Default: the chart's appVersion. Quote a tag such as "2.0", or YAML reads it as 2.
  tag: ""
  # sha256:..., to pin the image.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One replica leads and applies updates. All of them accept webhooks.
replicaCount: 2

# Namespaces to manage. Empty means all, with a ClusterRole. With a list, Skeg gets only Roles in them.
watchNamespaces: []
# Manage only the workloads that match this label selector, such as "team=shop".
labelSelector: ""
# Decide and log, but change nothing. Skeg then gets no permission to write.
dryRun: false
# How many workloads may roll out at once. 0 means any number.
maxConcurrentRollouts: 0
# How long to keep a record (an ImageUpdate) that is not among a workload's newest 10, such as 90d. Empty means 30d.
recordRetention: ""
# Lines of a failed container's log to put in a notice. Above 0, Skeg may read pods/log.
failureLogLines: 0

# Other clusters that the after setting may name. Each needs a Secret with a kubeconfig that can read there:
#   staging: {existingSecret: staging-kubeconfig, key: kubeconfig}
upstreams: {}

poll:
  enabled: true
  # For workloads that name no schedule. Default: "@every 1m".
  schedule: ""

log:
  # debug, info (default), warn or error.
  level: ""
  # text (default) or json.
  format: ""

registries:
  # HOST: MIRROR. Skeg asks the mirror in place of the host.
  mirrors: {}
  # FROM: TO. A webhook for the host FROM also matches workloads that use the host TO.
  aliases: {}
  # Hosts to reach over HTTP.
  plainHTTP: []
  # Skip certificate checks and fall back to HTTP, for every registry.
  insecure: false
  # A kubernetes.io/dockerconfigjson Secret with credentials for the images of every namespace.
  existingSecret: ""

# The receivers' addresses and tokens are secrets: put their variables, such as
# SLACK_BOT_TOKEN, in a Secret and name it in extraEnvFrom.
notifications:
  # The lowest level to send: debug, info (default), success, warn, error or fatal.
  level: ""
  # The name of this cluster in notices.
  clusterName: ""

webhooks:
  # token: a call needs the token. log-only: a call without it is logged and accepted. none: there is no token.
  auth: token
# A Secret whose key "token" is the webhook token. Without one the chart generates
# RELEASE-webhook and keeps it across upgrades. Set it under Argo CD and with
# `helm template`, which cannot read the cluster and would make a new token each time.
existingSecret: ""

# The web page, on port 9301 of the Service. It needs existingSecret or proxyHeader.
ui:
  enabled: false
  # Allow approving, rejecting, retrying and rolling back from the page.
  actions: false
  # Its address, for links in notices.
  url: ""
  # A Secret with the keys BASIC_AUTH_USER and BASIC_AUTH_PASSWORD.
  existingSecret: ""
  # The header in which a proxy in extraContainers names the user. The page then listens on 127.0.0.1:9301.
  proxyHeader: ""
  # The port on which that proxy listens. The Service targets it.
  proxyPort: 4180

crd:
  # auto: install and upgrade the CRD, unless it exists and this release did not install it.
  # true: always render it, as Argo CD needs. false: never. Uninstalling never deletes it.
  install: auto

# A ValidatingAdmissionPolicy that lets people add their own vote, request or block to the ImageUpdates,
# and change nothing else. A second one limits the freezer role to setting and ending freezes.
admissionPolicy:
  # auto: on, unless watchNamespaces is set, since an admission policy is a cluster-wide object.
  enabled: auto
  # A label selector for the namespaces in which it is enforced for ImageUpdates. Default: all that are watched.
  namespaceSelector: {}

# Write-back to Helm releases, and Keel's settings in their values.
helm:
  # The namespaces of those releases. Skeg may read and write every Secret there, since RBAC cannot select only Helm's.
  namespaces: []

# Write-back to Git.
gitops:
  # Reading the objects of Flux and Argo CD, to find a workload's repository. auto: on, unless watchNamespaces is set.
  readSources: auto
  # Namespaces with such objects, if they are not among watchNamespaces: flux-system, argocd.
  namespaces: []
  # Patching GitRepositories and Applications, to ask for a sync after a commit. This permission can also change what they deploy.
  requestSync: false
  # The namespace of Argo CD's Applications. Default: argocd.
  argoCDNamespace: ""

rbac:
  create: true
  # Reading Secrets by name in the watched namespaces: pull secrets, Git Secrets and verify keys.
  secrets:
    enabled: true
    # Only Secrets of these names. Empty means any name.
    names: []
  # Reading ConfigMaps by name in the watched namespaces: verify keys.
  configMaps:
    enabled: true
    names: []
  # Reading nodes, to check an image's platforms. auto: on, unless watchNamespaces is set.
  nodes: auto
  # The viewer and approver roles, for you to bind to people. With admissionPolicy, the freezer role too.
  userRoles: true

serviceAccount:
  create: true
  # Default: the release's name.
  name: ""
  # For a cloud identity, such as eks.amazonaws.com/role-arn.
  annotations: {}

service:
  # Default: the release's name. "keel" keeps the address that your registries call today.
  name: ""
  # Any type but ClusterIP also exposes /metrics, and the web page if it is on.
  type: ClusterIP
  port: 9300
  clusterIP: ""
  externalIPs: []
  annotations: {}

# Exposes /v1/webhooks, and nothing else.
ingress:
  enabled: false
  className: ""
  labels: {}
  annotations: {}
  # Such as [skeg.example.com].
  hosts: []
  tls: []

# Exposes /v1/webhooks through the Gateway API.
httpRoute:
  enabled: false
  annotations: {}
  parentRefs: []
  hostnames: []

networkPolicy:
  enabled: false
  # Peers that may reach webhooks and metrics. Empty means any.
  from: []
  # Peers that may reach the web page. Empty means none; kubectl port-forward works anyway.
  uiFrom: []
  # Egress rules. Empty means no limit. Allow DNS, the API server, registries and receivers.
  egress: []

# These two need the Prometheus Operator. The alerts select the series by the ServiceMonitor's labels.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar.
grafanaDashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

# The request suits about 2,500 workloads with their pods and records, and the limit 10,000;
# docs/performance.md has the calculation. GOMEMLIMIT is 90% of the memory limit.
# A CPU limit would only delay webhooks' answers.
resources:
  requests:
    cpu: 10m
    memory: 96Mi
  limits:
    memory: 512Mi

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1
  # If set, it takes the place of maxUnavailable.
  minAvailable: ""

# Default: prefer different nodes.
affinity: {}
# Default: prefer different zones.
topologySpreadConstraints: []
nodeSelector: {}
tolerations: []
priorityClassName: ""
podAnnotations: {}
podLabels: {}

# Together these meet the restricted Pod Security level. The user is the image's, 65532, unless OpenShift assigns one.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

startupProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 1
  timeoutSeconds: 5
  failureThreshold: 120
livenessProbe:
  httpGet: {path: /healthz, port: http}
  timeoutSeconds: 5
readinessProbe:
  httpGet: {path: /readyz, port: http}
  periodSeconds: 3
  timeoutSeconds: 5
# How long a terminating pod keeps accepting webhooks, while it is removed from the Service.
preStopSeconds: 5

# Further flags of `skeg run`. The chart refuses flags that hold secrets: set their variables from a Secret.
extraArgs: []
extraEnv: []
extraEnvFrom: []
# Outside OpenShift, each of these containers runs as user 65532 unless it or podSecurityContext sets runAsUser.
extraContainers: []
extraVolumes: []
extraVolumeMounts: []

# The app.kubernetes.io/name label.
nameOverride: ""
# The name of the objects. Default: the release's name.
fullnameOverride: ""
