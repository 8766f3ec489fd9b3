# The first policy, as a map or as the text of policy.yaml. While this is set, Helm owns ConfigMap
# podgate-policy. Leave it empty to edit that ConfigMap yourself: no upgrade will touch it.
policy:

# What happens to a new managed pod while no replica answers.
# Fail refuses it. Ignore lets it run at once, even over quota.
failurePolicy: Fail

# The kinds whose podgate.dev/ keys are copied into their pod templates. podgate may watch them, fail them at a run
# limit, and suspend those that would count an eviction. A kind's CRD need not be installed.
workloads:
  - { group: batch, resource: jobs }
  - { group: batch, resource: cronjobs }
  - { group: apps, resource: deployments }
  - { group: apps, resource: statefulsets }
  - { group: jobset.x-k8s.io, resource: jobsets }
  - { group: leaderworkerset.x-k8s.io, resource: leaderworkersets }
  - { group: ray.io, resource: rayjobs }
  - { group: ray.io, resource: rayclusters }
  - { group: ray.io, resource: rayservices }
  - { group: kubeflow.org, resource: pytorchjobs }
  - { group: kubeflow.org, resource: mpijobs }
  - { group: kubeflow.org, resource: tfjobs }
  - { group: kubeflow.org, resource: xgboostjobs }
  - { group: kubeflow.org, resource: paddlejobs }
  - { group: kubeflow.org, resource: jaxjobs }
  - { group: trainer.kubeflow.org, resource: trainjobs }
  - { group: sparkoperator.k8s.io, resource: sparkapplications }
  - { group: workload.codeflare.dev, resource: appwrappers }
# More kinds, such as { group: argoproj.io, resource: rollouts }.
extraWorkloads: []

# Also manage pods and workloads that carry Kueue's labels. Stop Kueue first, or both will hold them back.
kueueLabels: false

# Let podgate make ProvisioningRequests and their PodTemplates, which a flavor with `provisioning` needs.
provisioningRequests: false

# Who may read ConfigMaps podgate-status and podgate-answers, which hold the policy, each queue's totals and why work
# waits: a list of RBAC subjects, such as [{ kind: Group, name: research@example.com }], or [] for nobody.
# auto is every authenticated user, except on GKE, where that would be every Google account. So it is nobody there,
# and wherever the chart cannot see the cluster, as with `helm template` and Argo CD.
statusReaders: auto
# Who may run `podgate usage` and `podgate history`, which name users: a list of RBAC subjects. Cluster administrators always may.
usageReaders: []

# Build the image from deploy/Dockerfile and push it where your nodes can pull it.
image:
  repository: podgate
  tag: "" # default: the chart's appVersion. Quote it: YAML reads 1.0 as 1, and 0123 as 83.
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2

# The request holds about 7,000 managed pods, and the limit 150,000. Keep the limit at 384Mi or more.
# No CPU limit: a throttled webhook delays the creation of every managed pod.
resources:
  requests: { cpu: 100m, memory: 256Mi }
  limits: { memory: 1Gi }

# Where each replica takes reviews. The firewall of a private GKE cluster admits 10250.
port: 9443
# Where it serves /healthz, /readyz and /metrics.
healthPort: 8080
# Listen on the node's own address, for an API server that cannot reach pods, as on EKS with an overlay network.
# Each replica then needs a node of its own on which both ports are free.
hostNetwork: false

service:
  port: 443
  # A host name. Set it to send reviews to a podgate that runs outside the cluster and listens on `service.port`.
  externalName: ""

# Limits who may connect to the replicas. Each list holds NetworkPolicy peers, and an empty one admits anyone.
networkPolicy:
  enabled: false
  webhookFrom: [] # the API server, such as [{ ipBlock: { cidr: 172.16.0.0/28 } }]
  metricsFrom: [] # your Prometheus. The kubelet's probes need no entry.

# Before `helm uninstall` removes anything, a Job deletes the webhooks and releases every waiting pod.
uninstallHook:
  enabled: true
  settleSeconds: 10 # how long it waits for pods that were being created

# Have cert-manager issue the serving certificate and write caBundle. Otherwise podgate does both.
certManager:
  enabled: false
  # An issuer of yours, such as { kind: ClusterIssuer, name: internal }. Default: a CA made for podgate.
  issuerRef: {}

# The first two need the Prometheus Operator's CRDs. `labels` are those that your Prometheus or Grafana selects by.
monitoring:
  serviceMonitor: { enabled: false, interval: 30s, labels: {} }
  prometheusRule: { enabled: false, labels: {} }
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: { enabled: false, labels: { grafana_dashboard: "1" } }

priorityClassName: ""
nodeSelector: {}
tolerations: []
