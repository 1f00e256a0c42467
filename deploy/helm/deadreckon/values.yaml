image:
  # No image is published: build deploy/Dockerfile and push it where your nodes can pull it.
  repository: deadreckon
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The key of this cluster's records. Clusters that share a Kafka need different names.
cluster: default

# Journal and explain, but write nothing to Kubernetes: no actuator, and read-only RBAC.
shadow: false

# The whole policy, sent on every install and upgrade; what it leaves out takes its default.
policy: {}
# Set to false to leave the policy to `deadreckon policy apply`.
managePolicy: true

# Once every worker is replaced, a Job raises all clusters to the new release's decision logic, and older workers can no
# longer serve them. Set this to keep `helm rollback` possible, and upgrade again without it when you are satisfied.
holdLogic: false
# How long that Job waits for the workers. Keep Helm's --timeout (5 minutes) at least a minute longer.
logicWaitSeconds: 240

kafka:
  # Required. HOST:PORT, several with commas between.
  broker: ""
  prefix: deadreckon.
  # For the topics that are created. 0 takes three replicas with two in sync, or what a smaller Kafka has.
  replicas: 0
  minInsyncReplicas: 0
  # 0 is 16 MiB. At least 1000000.
  maxMessageBytes: 0
  # none, gzip, snappy, lz4 or zstd. By default only tables and snapshots are compressed, with lz4.
  compression: ""
  tls:
    enabled: false
    # A Secret with the key ca.crt, for a private CA.
    caSecret: ""
    # A Secret with the keys tls.crt and tls.key, for mutual TLS.
    clientSecret: ""
  sasl:
    # A Secret with the keys username and password.
    secret: ""
    mechanism: SCRAM-SHA-512
  # OAUTHBEARER instead of sasl. Set one of tokenUrl, tokenCommand and audience.
  oauth:
    tokenUrl: ""
    # For tokenUrl: a Secret with the keys client-id and client-secret.
    secret: ""
    scope: ""
    # Prints a token. The program must be in the image.
    tokenCommand: ""
    # Log in with each pod's ServiceAccount token, issued for this audience.
    audience: ""
    # SASL extensions, such as {logicalCluster: lkc-abc123}.
    extensions: {}
  # For ACLs by role: Secrets that take the place of sasl.secret or oauth.secret. The keys are worker, watcher, actuator
  # and writer, which is the chart's Jobs.
  roleSecrets: {}

http:
  port: 8080
  # A Secret with the key token, and optionally room-secret. Without it the API is read-only, and rooms cannot report.
  secret: ""
  # A Secret with the key token. With it, the page, /state and /metrics need that token.
  readSecret: ""
  tls:
    # A Secret with the keys tls.crt and tls.key, and for monitors and sidecars ca.crt. It should name NAME.NAMESPACE.svc.
    secret: ""
  # For the Prometheus Operator, in place of the pods' prometheus.io annotations. Enable one of the two, with the
  # labels that your Prometheus selects monitors by.
  serviceMonitor:
    enabled: false
    labels: {}
    # Such as 30s. Defaults to Prometheus's own.
    interval: ""
  podMonitor:
    enabled: false
    labels: {}

worker:
  # 0 if this cluster's decisions are made by the workers of another release.
  replicas: 2
  # Existing topics to read events from as well, such as another watcher's.
  inputTopics: []
  # Their records all belong to `cluster`, whatever their keys. Set this if they are keyed by object.
  ignoreKeys: false
  # The tables are a cache of the journal. Without a volume, each restart rebuilds them from Kafka.
  storage:
    enabled: true
    size: 10Gi
    className: ""
  resources:
    requests: {cpu: 500m, memory: 1Gi}
    limits: {memory: 2Gi}
  # For this role alone, besides what the end of this file gives to every pod.
  affinity: {}
  podLabels: {}
  env: []
  envFrom: []
  volumes: []
  volumeMounts: []

watcher:
  replicas: 1
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  affinity: {}
  podLabels: {}
  env: []
  envFrom: []
  volumes: []
  volumeMounts: []

actuator:
  # One acts and the rest stand by.
  replicas: 2
  # Takes a drained node's machine away. The program must be in the image.
  removeHook: ""
  # Starts, deletes and lists the machines of node pools. Set command, configMap or both.
  providerHook:
    # A program in the image, or in the ConfigMap.
    command: ""
    # Mounted at /etc/deadreckon/provider-hook. Without a command, its key `hook` is run.
    configMap: ""
    timeoutSeconds: 120
    # Calls at once, for each of create, delete and list. They count against the memory limit below.
    concurrency: 16
  # Lets node pools scale MachineDeployments. Set one of the two.
  clusterApi:
    # If this cluster manages itself: the namespace of its Cluster object, where the actuator gets a Role.
    namespace: ""
    # If another does: a Secret with that cluster's kubeconfig under the key `value`.
    kubeconfigSecret: ""
  # The next seven are for hooks, and reach only the actuator. The first is a whole image name, built FROM this release's.
  image: ""
  env: []
  envFrom: []
  volumes: []
  volumeMounts: []
  # For a cloud's workload identity.
  serviceAccountAnnotations: {}
  podLabels: {}
  affinity: {}
  # The HTTP API as game rooms reach it. Defaults to this release's Service.
  apiUrl: ""
  # The image of the sidecar in fleets with `sdk: agones`. Defaults to this release's.
  sidecarImage: ""
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 512Mi}

# The two Helm hooks, which send the settings and raise the logic. They have the watcher's resources.
jobs:
  affinity: {}
  podLabels: {}
  env: []
  envFrom: []
  volumes: []
  volumeMounts: []

# The node names of VM hosts that run `deadreckon launcher`. Each gets a ServiceAccount that can change only its own
# Node, Lease and pods. Needs Kubernetes 1.30.
launchers: []
# The namespaces whose Secrets and ConfigMaps every launcher may get by name, for its pods' environments. They must exist.
launcherNamespaces: []

networkPolicy:
  # Closes the pods to all but the three lists below. Each holds peers, as in a NetworkPolicy's `from`.
  enabled: false
  # Game rooms and their sidecars, which report to the workers. Unset, it is every fleet's pods, in any namespace.
  # rooms: []
  # Who else calls the workers' HTTP API: matchmakers, checks, an ingress controller.
  clients: []
  # Prometheus, which scrapes every role.
  monitoring: []
  egress:
    # Also limits where the pods connect. Each list holds rules, as in a NetworkPolicy's `egress`, and replaces its default.
    enabled: false
    # Defaults to port 53 anywhere.
    dns: []
    # Defaults to the ports in kafka.broker, anywhere. It must cover every address that the brokers advertise.
    kafka: []
    # Where OAuth tokens come from. Defaults to the port of kafka.oauth.tokenUrl, anywhere. Required with tokenCommand.
    issuer: []
    # For the watcher and the actuator. Defaults to ports 443 and 6443 anywhere.
    apiServer: []
    # For the actuator. Required with removeHook, providerHook or clusterApi.kubeconfigSecret.
    hooks: []
    # For every pod, such as a proxy.
    other: []

logFormat: json
# Further environment for every container, such as DEADRECKON_PARTITIONS.
env: {}

# As in a pod's spec, for every pod, the Jobs' too. What clashes with the chart's own is refused.
extraEnv: []
extraEnvFrom: []
extraVolumes: []
extraVolumeMounts: []
podLabels: {}
# A podAntiAffinity replaces the chart's, which prefers one pod of a role on each node. A role's own parts replace these.
affinity: {}

podAnnotations: {}
# Who places these pods. Set it if deadreckon itself serves `default-scheduler`.
schedulerName: ""
priorityClassName: ""
nodeSelector: {}
tolerations: []
# One without a labelSelector spreads the pods of each role among themselves.
topologySpreadConstraints: []
