"""The parts of Kubernetes objects that we read. Every other field is ignored."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from deadreckon.schemas.base import Int64, Name, Schema, parse_time, quoted
from deadreckon.schemas.quantity import Quantity


def _numeric(text: str) -> str:
    if text and not (text.isascii() and text.isdigit() and len(text) < 20 and int(text) < 2**63):
        raise ValueError(f"{quoted(text)} is not a resourceVersion: expected digits")
    return text


def _a_time(text: str) -> str:
    parse_time(text)
    return text


ResourceVersion = Annotated[str, AfterValidator(_numeric)]
Time = Annotated[str, AfterValidator(_a_time)]
Strings = Annotated[dict[str, str], Field(default_factory=dict)]
Quantities = Annotated[dict[str, Quantity], Field(default_factory=dict)]
Port = Annotated[int, Field(ge=0, le=65535)]
Int32 = Annotated[int, Field(ge=-(2**31), lt=2**31)]


class Owner(Schema):
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class Metadata(Schema):
    name: Name
    namespace: str = ""
    uid: str = ""
    resource_version: ResourceVersion = ""
    generation: Int64 = 0
    creation_timestamp: Time | None = None
    deletion_timestamp: Time | None = None
    deletion_grace_period_seconds: Int64 | None = None
    labels: Strings
    annotations: Strings
    owner_references: tuple[Owner, ...] = ()


class Condition(Schema):
    type: str
    status: str | bool = ""
    reason: str = ""

    @property
    def holds(self) -> bool:
        return self.status in ("True", True)


class Requirement(Schema):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] = ()


class LabelSelector(Schema):
    match_labels: Strings
    match_expressions: tuple[Requirement, ...] = ()


class NodeSelectorTerm(Schema):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class NodeSelector(Schema):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()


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


class Container(Schema):
    name: str = ""
    image: str = ""
    resources: Resources | None = None
    ports: tuple[ContainerPort, ...] = ()
    restart_policy: str = ""


class ClaimSource(Schema):
    claim_name: str


class Present(Schema):
    """A field that matters only by being there."""


class Volume(Schema):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: Present | None = None
    aws_elastic_block_store: Present | None = None
    azure_disk: Present | None = None
    cinder: Present | None = None
    gce_persistent_disk: Present | None = None
    iscsi: Present | None = None
    rbd: Present | None = None


class Named(Schema):
    name: str = ""


class PodSpec(Schema):
    scheduler_name: str = "default-scheduler"
    node_name: str = ""
    priority: Int32 = 0
    preemption_policy: str = "PreemptLowerPriority"
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources | None = None
    overhead: Quantities
    host_network: bool = False
    node_selector: Strings
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    scheduling_gates: tuple[Named, ...] = ()
    volumes: tuple[Volume, ...] = ()
    resource_claims: tuple[Named, ...] = ()
    scheduling_group: Present | None = None
    workload_ref: Present | None = None
    termination_grace_period_seconds: Int64 = 30


class ContainerStatus(Schema):
    name: str = ""
    resources: Resources | None = None
    allocated_resources: Quantities


class PodStatus(Schema):
    phase: str = "Pending"
    start_time: Time | None = None
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()


class KubeObject(Schema):
    metadata: Metadata


class Pod(KubeObject):
    spec: PodSpec = PodSpec.model_construct(overhead={}, node_selector={})
    status: PodStatus = PodStatus.model_construct()


class Taint(Schema):
    key: str
    value: str = ""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]


class NodeSpec(Schema):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class Address(Schema):
    type: str
    address: str


class NodeStatus(Schema):
    allocatable: Quantities
    capacity: Quantities
    conditions: tuple[Condition, ...] = ()
    addresses: tuple[Address, ...] = ()


class Node(KubeObject):
    spec: NodeSpec = NodeSpec.model_construct()
    status: NodeStatus = NodeStatus.model_construct(allocatable={}, capacity={})


class BudgetSpec(Schema):
    selector: LabelSelector | None = None


class BudgetStatus(Schema):
    disruptions_allowed: Int32 = 0
    observed_generation: Int64 | None = None


class PodDisruptionBudget(KubeObject):
    spec: BudgetSpec = BudgetSpec.model_construct()
    status: BudgetStatus = BudgetStatus.model_construct()


class ClaimSpec(Schema):
    volume_name: str = ""
    access_modes: tuple[str, ...] = ()


class ClaimStatus(Schema):
    phase: str = ""


class PersistentVolumeClaim(KubeObject):
    spec: ClaimSpec = ClaimSpec.model_construct()
    status: ClaimStatus = ClaimStatus.model_construct()


class VolumeNodeAffinity(Schema):
    required: NodeSelector | None = None


class VolumeSpec(Schema):
    node_affinity: VolumeNodeAffinity | None = None


class PersistentVolume(KubeObject):
    spec: VolumeSpec = VolumeSpec.model_construct()


class Namespace(KubeObject):
    pass


# Kubernetes kind: (the first word of its event types, its model).
KINDS: dict[str, tuple[str, type[KubeObject]]] = {
    "Node": ("node", Node),
    "Pod": ("pod", Pod),
    "PodDisruptionBudget": ("pdb", PodDisruptionBudget),
    "PersistentVolumeClaim": ("pvc", PersistentVolumeClaim),
    "PersistentVolume": ("pv", PersistentVolume),
    "Namespace": ("namespace", Namespace),
}
