"""What a pod says about its gang, and about how long it runs."""

from typing import NotRequired

from typing_extensions import TypedDict

from deadreckon.schemas import names
from deadreckon.schemas.kinds.pod_spec import Pod

KUEUE = "kueue"
# The field of a pod's spec that names a group of this API.
SPEC_FIELDS = {"kubernetes": "schedulingGroup", "workload": "workloadRef"}

_LONGEST_NAME = 512
_LONGEST_RUN = 10**9


class MembershipFact(TypedDict):
    # KUEUE, or a key of `pod_group.APIS`.
    api: str
    # For a Workload: WORKLOAD:GROUP, or WORKLOAD:GROUP:REPLICA.
    name: str
    task: NotRequired[str]
    # Kueue's groups have no object. Zero if the count is missing or is no number.
    size: NotRequired[int]
    # Node label keys.
    required: NotRequired[str]
    preferred: NotRequired[str]


def _whole(text: str) -> int:
    return int(text) if text.isascii() and text.isdigit() and len(text) < 10 else 0


def _group_of(pod: Pod) -> tuple[str, str]:
    spec, labels, annotations = pod.spec, pod.metadata.labels, pod.metadata.annotations
    if spec.scheduling_group and spec.scheduling_group.pod_group_name:
        return "kubernetes", spec.scheduling_group.pod_group_name
    if (ref := spec.workload_ref) and ref.name:
        return "workload", f"{ref.name}:{ref.pod_group}:{ref.pod_group_replica_key}".removesuffix(":")
    for api, key in names.GROUP_KEYS.items():
        if name := labels.get(key) or annotations.get(key):
            return api, name
    return "", ""


def membership_of(pod: Pod) -> MembershipFact | None:
    api, name = _group_of(pod)
    if not api:
        return None
    labels, annotations = pod.metadata.labels, pod.metadata.annotations
    fact: MembershipFact = {"api": api, "name": name[:_LONGEST_NAME]}
    if task := annotations.get(names.VOLCANO_TASK) or labels.get(names.VOLCANO_TASK):
        fact["task"] = task
    if api == KUEUE:
        # Such a group's later pods are made only once its first is ready.
        is_fast = annotations.get(names.KUEUE_FAST_ADMISSION) == "true"
        fact["size"] = 1 if is_fast else _whole(annotations.get(names.KUEUE_GROUP_SIZE, ""))
    if required := _topology(pod, names.REQUIRED_TOPOLOGY, names.KUEUE_REQUIRED_TOPOLOGY):
        fact["required"] = required
    if preferred := _topology(pod, names.PREFERRED_TOPOLOGY, names.KUEUE_PREFERRED_TOPOLOGY):
        fact["preferred"] = preferred
    return fact


def _topology(pod: Pod, ours: str, kueues: str) -> str:
    """Where Kueue has chosen a domain for each of its pod sets, it has written that into the node selector."""
    annotations, selector = pod.metadata.annotations, pod.spec.node_selector
    key = annotations.get(kueues, "")
    return annotations.get(ours) or ("" if key in selector or names.HOSTNAME in selector else key)


def stray_topology_of(pod: Pod) -> str:
    """For a pod in no group: the annotation that would need one."""
    pairs = (
        (names.REQUIRED_TOPOLOGY, names.KUEUE_REQUIRED_TOPOLOGY),
        (names.PREFERRED_TOPOLOGY, names.KUEUE_PREFERRED_TOPOLOGY),
    )
    stated = pod.metadata.annotations
    return next((key for pair in pairs if _topology(pod, *pair) for key in pair if stated.get(key)), "")


def run_seconds_of(pod: Pod) -> int:
    """The longest that it takes space once started, with its grace period. Zero if that is unknown."""
    stated = pod.spec.active_deadline_seconds, _whole(pod.metadata.labels.get(names.KUEUE_MAX_RUN, ""))
    if not (limits := [seconds for seconds in stated if seconds > 0]):
        return 0
    return min(min(limits) + max(pod.spec.termination_grace_period_seconds, 0), _LONGEST_RUN)
