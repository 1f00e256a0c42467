"""Pod groups, in the conventions of scheduler-plugins, Volcano and Kubernetes, read into one fact."""

from typing import Annotated, Any, NotRequired

from pydantic import ConfigDict, Field
from typing_extensions import TypedDict

from deadreckon.schemas import names
from deadreckon.schemas.base import BadInput, Json, Name, Schema, parse_time, quoted
from deadreckon.schemas.kinds.kind import Kind, KindApi
from deadreckon.schemas.kinds.metadata import KubeObject, ObjectFact, Quantities, identity_of
from deadreckon.schemas.kinds.pod_spec import Present
from deadreckon.schemas.quantity import in_units, thousandths

COSCHEDULING = KindApi("coscheduling", "PodGroup", ("scheduling.x-k8s.io/v1alpha1",), "podgroups")
VOLCANO = KindApi("volcano", "PodGroup", ("scheduling.volcano.sh/v1beta1",), "podgroups")
KUBERNETES = KindApi("kubernetes", "PodGroup", ("scheduling.k8s.io/v1beta1", "scheduling.k8s.io/v1alpha2"), "podgroups")
WORKLOAD = KindApi("workload", "Workload", ("scheduling.k8s.io/v1alpha1",), "workloads")
APIS = {each.name: each for each in (COSCHEDULING, VOLCANO, KUBERNETES, WORKLOAD)}

Count = Annotated[int, Field(ge=0, lt=2**31)]

# They say where the object came from, and ask for nothing.
_ORIGINS = frozenset({"controllerRef", "podGroupTemplateRef", "workloadRef"})
# To place the pods without these would break what their owner relies on. Any other unread field is only warned of.
_BINDING = frozenset({"subGroupPolicy", "resourceClaims", "parentCompositePodGroupName"})
_MOST_NAMED = 8


class GangPolicyCount(Schema):
    min_count: Count = 0


class GroupPolicy(Schema):
    gang: GangPolicyCount | None = None
    basic: Present | None = None


class WorkloadGroup(Schema):
    name: Name
    policy: GroupPolicy = GroupPolicy.model_construct()


class TopologyKey(Schema):
    key: Name


class GroupConstraints(Schema):
    topology: tuple[TopologyKey, ...] = Field((), max_length=1)


class NetworkTopology(Schema):
    mode: str = "hard"
    highest_tier_allowed: Count | None = None
    highest_tier_name: str = ""


class PodGroupSpec(Schema):
    model_config = ConfigDict(extra="allow")

    min_member: Count = 0
    min_task_member: dict[str, Count] = Field(default_factory=dict)
    min_resources: Quantities
    schedule_timeout_seconds: Count = 0
    queue: str = ""
    priority_class_name: str = ""
    priority: int = Field(0, ge=-(2**31), lt=2**31)
    preemption_policy: str = ""
    network_topology: NetworkTopology | None = None
    scheduling_policy: GroupPolicy | None = None
    scheduling_constraints: GroupConstraints | None = None
    # Text in 1.36, and from 1.37 an object with one key.
    disruption_mode: str | dict[str, Present] = ""
    pod_groups: tuple[WorkloadGroup, ...] = ()


class PodGroupPhase(Schema):
    phase: str = ""


class PodGroup(KubeObject):
    api_version: str = ""
    kind: str = ""
    spec: PodGroupSpec = PodGroupSpec.model_construct(min_task_member={}, min_resources={})
    status: PodGroupPhase = PodGroupPhase.model_construct()
    # Not a field of Kubernetes: the fields that were left out of this copy, by `readable_part`.
    unreadable: tuple[str, ...] = ()


class TierFact(TypedDict):
    # Counted from 1, the narrowest; or a name.
    tier: int | str
    isHard: bool


class PodGroupFact(ObjectFact):
    namespace: str
    # A key of APIS.
    api: str
    apiVersion: str
    # Zero for a group whose pods need not start together.
    minMember: int
    created: NotRequired[int]
    # Of a Workload: each of its groups, with its `minMember`.
    groups: NotRequired[dict[str, int]]
    minTaskMember: NotRequired[dict[str, int]]
    minResources: NotRequired[dict[str, int]]
    timeoutSeconds: NotRequired[int]
    # Node label keys.
    required: NotRequired[str]
    preferred: NotRequired[str]
    networkTier: NotRequired[TierFact]
    fallsTogether: NotRequired[bool]
    neverPreempts: NotRequired[bool]
    priority: NotRequired[int]
    # Only Volcano's, whose Job controller waits for it.
    phase: NotRequired[str]
    # Fields that are not obeyed: those that keep its pods waiting, and those that are only warned of.
    refused: NotRequired[list[str]]
    unheeded: NotRequired[list[str]]


def _api_of(group: PodGroup) -> KindApi:
    spec = group.spec
    for api in APIS.values():
        if group.api_version in api.versions:
            return api
    if group.api_version:
        known = ", ".join(version for api in APIS.values() for version in api.versions)
        raise BadInput("apiVersion", f"{quoted(group.api_version)} is not one of {known}")
    if spec.pod_groups or group.kind == WORKLOAD.kind:
        return WORKLOAD
    if spec.scheduling_policy:
        return KUBERNETES
    return VOLCANO if spec.queue or spec.min_task_member or spec.network_topology else COSCHEDULING


def _size(policy: GroupPolicy) -> int:
    return max(policy.gang.min_count, 1) if policy.gang else 0


def _amounts(stated: dict[str, Any]) -> dict[str, int]:
    """Volcano's Job controller spells them as a ResourceQuota does."""
    found: dict[str, int] = {}
    for key, quantity in sorted(stated.items()):
        name = key.removeprefix("requests.")
        if not name.startswith(("limits.", "count/")) and (amount := in_units(name, thousandths(quantity))) > 0:
            found[name] = max(amount, found.get(name, 0))
    return found


def _unread(spec: PodGroupSpec) -> list[str]:
    stated = (spec.model_extra or {}).items()
    return sorted(key for key, value in stated if value not in (None, "", [], {}) and key not in _ORIGINS)


def _fact(group: PodGroup, _: Json) -> PodGroupFact:
    metadata, spec, api = group.metadata, group.spec, _api_of(group)
    namespace = metadata.namespace or "default"
    identity = identity_of(metadata, namespace)
    fact: PodGroupFact = {
        "name": identity["name"],
        "uid": identity["uid"],
        "version": identity["version"],
        "namespace": namespace,
        "api": api.name,
        "apiVersion": group.api_version or api.versions[0],
        "minMember": _size(spec.scheduling_policy) if spec.scheduling_policy else max(spec.min_member, 1),
    }
    if metadata.creation_timestamp:
        fact["created"] = parse_time(metadata.creation_timestamp)
    if api is WORKLOAD:
        fact["groups"] = {each.name: _size(each.policy) for each in spec.pod_groups}
    if tasks := {task: count for task, count in sorted(spec.min_task_member.items()) if count}:
        fact["minTaskMember"] = tasks
    if amounts := _amounts(spec.min_resources):
        fact["minResources"] = amounts
    if spec.schedule_timeout_seconds:
        fact["timeoutSeconds"] = spec.schedule_timeout_seconds
    if spec.preemption_policy == "Never":
        fact["neverPreempts"] = True
    if spec.priority:
        fact["priority"] = spec.priority
    if api is VOLCANO and group.status.phase:
        fact["phase"] = group.status.phase
    _add_topology(fact, group)
    _add_disobeyed(fact, group)
    return fact


def _add_topology(fact: PodGroupFact, group: PodGroup) -> None:
    annotations, constraints = group.metadata.annotations, group.spec.scheduling_constraints
    stated = constraints.topology[0].key if constraints and constraints.topology else ""
    if required := stated or annotations.get(names.REQUIRED_TOPOLOGY):
        fact["required"] = required
    if annotations.get(names.REQUIRED_TOPOLOGY, required) != required:
        fact["refused"] = [f"the annotation {names.REQUIRED_TOPOLOGY} beside spec.schedulingConstraints"]
    if preferred := annotations.get(names.PREFERRED_TOPOLOGY):
        fact["preferred"] = preferred
    if network := group.spec.network_topology:
        tier = network.highest_tier_name or network.highest_tier_allowed or 1
        fact["networkTier"] = {"tier": tier, "isHard": network.mode != "soft"}


def _add_disobeyed(fact: PodGroupFact, group: PodGroup) -> None:
    spec, unread = group.spec, _unread(group.spec)
    refused = [*fact.get("refused", ()), *(f"spec.{key}" for key in unread if key in _BINDING)]
    refused += [f"the value of {field}" for field in group.unreadable]
    unheeded = [f"spec.{key}" for key in unread if key not in _BINDING]
    modes = [spec.disruption_mode] if isinstance(spec.disruption_mode, str) else sorted(spec.disruption_mode)
    if modes in (["PodGroup"], ["all"]):
        fact["fallsTogether"] = True
    elif modes not in ([], [""], ["Pod"], ["single"]):
        unheeded.append("spec.disruptionMode")
    if spec.queue not in ("", "default"):
        unheeded.append("spec.queue")
    if spec.priority_class_name and not spec.priority:
        unheeded.append("spec.priorityClassName")
    if refused:
        fact["refused"] = refused[:_MOST_NAMED]
    if unheeded:
        fact["unheeded"] = sorted(unheeded)[:_MOST_NAMED]


def _trim(trimmed: Json, group: PodGroup, _: Json) -> None:
    """Of a field that we do not read, only the name is published."""
    spec = trimmed.get("spec", {})
    for key in group.spec.model_extra or ():
        spec.pop(key, None)
    if unread := _unread(group.spec):
        trimmed["spec"] = spec | dict.fromkeys(unread, True)
    trimmed["kind"] = _api_of(group).kind


POD_GROUP = Kind(
    name="PodGroup",
    word="podgroup",
    api_versions=tuple(version for api in APIS.values() if api.kind == "PodGroup" for version in api.versions),
    plural="podgroups",
    apis=tuple(APIS.values()),
    model=PodGroup,
    fact=PodGroupFact,
    to_fact=_fact,
    since_logic=6,
    is_optional=True,
    # `unreadable` keeps its pods waiting.
    stand_in=lambda readable: readable,
    trim_further=_trim,
)
