"""The parts of a pod that we read. Every other field is ignored."""

from typing import Literal

from pydantic import Field

from deadreckon.schemas.base import Identifier, Int64, Name, Schema
from deadreckon.schemas.kinds.metadata import Condition, Int32, KubeObject, Port, Quantities, Strings, Time
from deadreckon.schemas.kinds.selectors import LabelSelector, NodeSelector, NodeSelectorTerm


class PreferredNodes(Schema):
    weight: int = Field(1, ge=1, le=100)
    preference: NodeSelectorTerm = NodeSelectorTerm.model_construct()


_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class NodeAffinity(Schema):
    required: NodeSelector | None = Field(None, alias=_REQUIRED)
    preferred: tuple[PreferredNodes, ...] = Field((), alias=_PREFERRED)


class PodAffinityTerm(Schema):
    topology_key: Name
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class PreferredPods(Schema):
    weight: int = Field(1, ge=1, le=100)
    pod_affinity_term: PodAffinityTerm


class PodAffinity(Schema):
    required: tuple[PodAffinityTerm, ...] = Field((), alias=_REQUIRED)
    preferred: tuple[PreferredPods, ...] = Field((), alias=_PREFERRED)


class Affinity(Schema):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class SpreadConstraint(Schema):
    max_skew: Int32 = Field(ge=1)
    topology_key: Name
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"] = "DoNotSchedule"
    label_selector: LabelSelector | None = None
    min_domains: Int32 = 1
    node_affinity_policy: Literal["Honor", "Ignore"] = "Honor"
    node_taints_policy: Literal["Honor", "Ignore"] = "Ignore"
    match_label_keys: tuple[str, ...] = ()


class Toleration(Schema):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""


class Resources(Schema):
    requests: Quantities
    limits: Quantities


class ContainerPort(Schema):
    name: str = ""
    container_port: Port = 0
    host_port: Port = 0
    host_ip: str = Field("", alias="hostIP")
    protocol: str = "TCP"


class RestartRule(Schema):
    action: str = ""


class VolumeMount(Schema):
    bind_mount_options: tuple[str, ...] = ()


class Container(Schema):
    name: str = ""
    image: str = ""
    resources: Resources | None = None
    ports: tuple[ContainerPort, ...] = ()
    restart_policy: str = ""
    restart_policy_rules: tuple[RestartRule, ...] = ()
    volume_mounts: tuple[VolumeMount, ...] = ()


class ClaimSource(Schema):
    claim_name: str


class Present(Schema):
    """A field that matters only by being there."""


class Volume(Schema):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: Present | None = None
    empty_dir: Present | None = None
    host_path: Present | None = None
    aws_elastic_block_store: Present | None = None
    azure_disk: Present | None = None
    cinder: Present | None = None
    gce_persistent_disk: Present | None = None
    iscsi: Present | None = None
    rbd: Present | None = None


class Named(Schema):
    name: str = ""


class PodResourceClaim(Named):
    resource_claim_name: Identifier = ""
    resource_claim_template_name: Identifier = ""


class MadeClaim(Named):
    # Absent if the pod needs none.
    resource_claim_name: Identifier = ""


class SchedulingGroup(Schema):
    pod_group_name: str = ""


class WorkloadRef(Schema):
    name: str = ""
    pod_group: str = ""
    pod_group_replica_key: str = ""


class PodSpec(Schema):
    scheduler_name: str = "default-scheduler"
    node_name: Identifier = ""
    priority: Int32 = 0
    restart_policy: str = "Always"
    preemption_policy: str = "PreemptLowerPriority"
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources | None = None
    overhead: Quantities
    host_network: bool = False
    host_users: bool = True
    node_selector: Strings
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    scheduling_gates: tuple[Named, ...] = ()
    volumes: tuple[Volume, ...] = ()
    resource_claims: tuple[PodResourceClaim, ...] = ()
    scheduling_group: SchedulingGroup | None = None
    workload_ref: WorkloadRef | None = None
    termination_grace_period_seconds: Int64 = 30
    active_deadline_seconds: Int64 = 0


class WaitingState(Schema):
    reason: str = ""


class TerminatedState(Schema):
    exit_code: Int32 = 0
    reason: str = ""
    finished_at: Time | None = None


class ContainerState(Schema):
    waiting: WaitingState | None = None
    terminated: TerminatedState | None = None


class ContainerStatus(Schema):
    name: str = ""
    state: ContainerState = ContainerState.model_construct()
    last_state: ContainerState = ContainerState.model_construct()
    restart_count: Int32 = 0
    resources: Resources | None = None
    allocated_resources: Quantities


class PodStatus(Schema):
    phase: str = "Pending"
    reason: str = ""
    start_time: Time | None = None
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resource_claim_statuses: tuple[MadeClaim, ...] = ()
    resources: Resources | None = None
    allocated_resources: Quantities


class Pod(KubeObject):
    spec: PodSpec = PodSpec.model_construct(overhead={}, node_selector={})
    status: PodStatus = PodStatus.model_construct(allocated_resources={})
    # Not a field of Kubernetes: the fields that were left out of this copy, by `readable_part`.
    unreadable: tuple[str, ...] = ()
