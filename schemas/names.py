"""The labels, annotations, taints and gates that mean something to deadreckon."""

DEFAULT_CLUSTER = "default"
SCHEDULER = "deadreckon"

HOSTNAME = "kubernetes.io/hostname"
OPERATING_SYSTEM = "kubernetes.io/os"
ARCHITECTURE = "kubernetes.io/arch"
ZONE = "topology.kubernetes.io/zone"
DRIVER_ZONES = ("topology.ebs.csi.aws.com/zone", "topology.gke.io/zone", "topology.disk.csi.azure.com/zone")
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
MIRROR_POD = "kubernetes.io/config.mirror"
CONTROL_PLANE = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")

BIND_COMMAND = "deadreckon.io/command"
VM_SLOTS = "deadreckon.io/vm-slots"
LAUNCHER = "deadreckon.io/launcher"

# Both the annotation that lists a pod's checks and the scheduling gate that waits for them.
CHECKS = "deadreckon.io/checks"
KEPTN_CHECKS = ("keptn.sh/pre-deployment-tasks", "keptn.sh/pre-deployment-evaluations")
KEPTN_GATE = "keptn-prechecks-gate"
WORKLOAD_KEYS = ("keptn.sh/workload", "app.kubernetes.io/name")
VERSION_KEYS = ("keptn.sh/version", "app.kubernetes.io/version")
# Set only on the trimmed copy of a pod, which no longer has the fields that the hash covers.
TEMPLATE_HASH = "deadreckon.io/template-hash"

FLEET = "deadreckon.io/fleet"
FLEET_VERSION = "deadreckon.io/fleet-version"
BUSY = "deadreckon.io/busy"
# An annotation of a room's pod: JSON, with the name, number and protocol of each port that players connect to.
PLAYER_PORTS = "deadreckon.io/player-ports"
# The variables by which Agones' SDKs find the sidecar.
SDK_GRPC_PORT = "AGONES_SDK_GRPC_PORT"
SDK_HTTP_PORT = "AGONES_SDK_HTTP_PORT"
# The annotation by which such a server notices an allocation.
LAST_ALLOCATED = "agones.dev/last-allocated"

# The taint that fences a node against other schedulers during a preemption.
PREEMPTING = "deadreckon.io/preempting"

# The annotation that takes back a write to a claim or a volume, by giving the object a new version.
WITHDRAWN = "deadreckon.io/withdrawn"

# Annotations of claims, volumes and CSINodes, by which schedulers, controllers and provisioners work together.
SELECTED_NODE = "volume.kubernetes.io/selected-node"
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
BETA_STORAGE_CLASS = "volume.beta.kubernetes.io/storage-class"
MIGRATED_PLUGINS = "storage.alpha.kubernetes.io/migrated-plugins"

# The labels of a node that a pool has bought. Workloads already select spot nodes by Karpenter's label.
POOL = "deadreckon.io/pool"
LAUNCH = "deadreckon.io/launch"
POOL_REVISION = "deadreckon.io/pool-revision"
CAPACITY_TYPE = "karpenter.sh/capacity-type"

CONSOLIDATE = "deadreckon.io/consolidate"
DISRUPTED = "deadreckon.io/disrupted"
# Of a node that is about to be removed: cluster-autoscaler's, Karpenter's, and Karpenter's before 1.0.
REMOVAL_TAINTS = ("ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption")
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
DO_NOT_EVICT = "karpenter.sh/do-not-evict"
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
# The label or annotation that names a pod's group, in each convention.
GROUP_KEYS = {
    "coscheduling": "scheduling.x-k8s.io/pod-group",
    "volcano": "scheduling.k8s.io/group-name",
    "kueue": "kueue.x-k8s.io/pod-group-name",
}
# No drain takes a pod that has one of these.
GANG_KEYS = (*GROUP_KEYS.values(), "leaderworkerset.sigs.k8s.io/group-key")
VOLCANO_TASK = "volcano.sh/task-spec"
KUEUE_GROUP_SIZE = "kueue.x-k8s.io/pod-group-total-count"
KUEUE_FAST_ADMISSION = "kueue.x-k8s.io/pod-group-fast-admission"
KUEUE_MAX_RUN = "kueue.x-k8s.io/max-exec-time-seconds"
# Annotations whose value is a node label. Ours go on a PodGroup or on its pods.
REQUIRED_TOPOLOGY = "deadreckon.io/required-topology"
PREFERRED_TOPOLOGY = "deadreckon.io/preferred-topology"
KUEUE_REQUIRED_TOPOLOGY = "kueue.x-k8s.io/podset-required-topology"
KUEUE_PREFERRED_TOPOLOGY = "kueue.x-k8s.io/podset-preferred-topology"
# A node annotation: "removing" once its hook may have run, "true" when it is left for someone else to take away.
DRAINED = "deadreckon.io/drained"

READ_ANNOTATIONS = frozenset(
    {CHECKS, *KEPTN_CHECKS, *WORKLOAD_KEYS, *VERSION_KEYS, TEMPLATE_HASH, DO_NOT_DISRUPT, DRAINED, MIRROR_POD}
    | {SELECTED_NODE, BIND_COMPLETED, BETA_STORAGE_CLASS, MIGRATED_PLUGINS}
    | {DO_NOT_EVICT, SAFE_TO_EVICT, SCALE_DOWN_DISABLED, PLAYER_PORTS, *GANG_KEYS}
    | {VOLCANO_TASK, KUEUE_GROUP_SIZE, KUEUE_FAST_ADMISSION}
    | {REQUIRED_TOPOLOGY, PREFERRED_TOPOLOGY, KUEUE_REQUIRED_TOPOLOGY, KUEUE_PREFERRED_TOPOLOGY}
)
