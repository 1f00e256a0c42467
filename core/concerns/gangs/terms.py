"""What a gang asks for, from its PodGroup, its members and the policy; and how many must start in one step."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple, cast

from deadreckon.core import words
from deadreckon.core.concerns.gangs.roster import Gang, task_of
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import State
from deadreckon.schemas import names
from deadreckon.schemas.kinds.pod_gang import KUEUE
from deadreckon.schemas.kinds.pod_group import APIS, POD_GROUP, PodGroupFact

UNKNOWN = "GroupUnknown"

_UNKNOWN = Reason(UNKNOWN, "is not known: there is no such {kind} of {group}")
_UNLISTED = Reason(
    UNKNOWN, "is not known: no {kind}s of {group} have been listed. Is that API installed, and may the watcher list it?"
)
_NOT_IN_WORKLOAD = Reason(UNKNOWN, "is not known: its Workload has no such entry in spec.podGroups")
_REFUSED = Reason("GroupRefused", "has {fields}, which deadreckon cannot follow")
_NO_SIZE = Reason("GroupRefused", f"needs one count, above zero, in {names.KUEUE_GROUP_SIZE} on all of its pods")
_TWO_KEYS = Reason("GroupRefused", "has several {what} topologies: {keys}")
_NO_TIER = Reason("GroupRefused", "has spec.networkTopology, and the policy's gangs.topologyLevels has no tier {tier}")


class GangTerms(NamedTuple):
    size: int
    # False for a group that only keeps its pods in one domain.
    is_gang: bool = True
    tasks: Mapping[str, int] = {}
    resources: Mapping[str, int] = {}
    # Node label keys.
    required: str = ""
    preferred: str = ""
    # Otherwise they apply to the members that state one.
    confines_all: bool = False
    falls_together: bool = False
    never_preempts: bool = False

    def confines(self, profile: Profile) -> bool:
        stated = profile.shape["gang"]
        return self.confines_all or "required" in stated or "preferred" in stated


class Quorum(NamedTuple):
    """Of the waiting members."""

    members: int
    tasks: Mapping[str, int] = {}
    # The gang runs, so each member stands for itself.
    is_alone: bool = False
    # `minResources` must fit too.
    is_start: bool = False

    def is_met_by(self, pods: Iterable[PodInfo]) -> bool:
        tasks = Counter(task_of(pod.profile) for pod in pods)
        return tasks.total() >= self.members and all(tasks[task] >= count for task, count in self.tasks.items())


def group_of(state: State, gang: Gang) -> PodGroupFact | None:
    row = state.objects[POD_GROUP.name].get(gang.object_key)
    return cast(PodGroupFact, row.fact) if row else None


def tier_key(state: State, group: PodGroupFact) -> str:
    """The node label of Volcano's `networkTopology`, if the policy has one."""
    tier, levels = group["networkTier"]["tier"], state.policy.gangs.topology_levels or ()
    if isinstance(tier, str):
        return next((key for key in levels if tier in (key, key.rpartition("/")[2])), "")
    return levels[tier - 1] if tier <= len(levels) else ""


def terms_of(state: State, gang: Gang) -> GangTerms | Reason:
    """A reason completes the sentence "Pod group NAME ..."."""
    terms = _of_kueue(gang) if gang.api == KUEUE else _of_object(state, gang)
    if isinstance(terms, Reason) or not (gang.stated["required"] or gang.stated["preferred"]):
        return terms
    required = sorted({terms.required, *gang.stated["required"]} - {""})
    preferred = sorted({terms.preferred, *gang.stated["preferred"]} - {""})
    for what, keys in (("required", required), ("preferred", preferred)):
        if len(keys) > 1:
            return _TWO_KEYS.about(what=what, keys=words.listed(keys))
    return terms._replace(required="".join(required), preferred="".join(preferred))


def _of_kueue(gang: Gang) -> GangTerms | Reason:
    sizes = list(gang.stated["size"]) or ["1"]
    return GangTerms(int(sizes[0])) if len(sizes) == 1 and sizes != ["0"] else _NO_SIZE


def _of_object(state: State, gang: Gang) -> GangTerms | Reason:
    if (group := group_of(state, gang)) is None:
        api, lists = APIS[gang.api], state.lists
        is_listed = lists.complete(POD_GROUP.name) or lists.complete(f"{POD_GROUP.name}.{api.name}")
        reason = _UNLISTED if lists.complete("Pod") and not is_listed else _UNKNOWN
        return reason.about(kind=api.kind, group=api.versions[0].partition("/")[0])
    if "refused" in group:
        return _REFUSED.about(fields=words.listed(group["refused"]))
    size = group["groups"].get(gang.full_name.split(":")[1]) if "groups" in group else group["minMember"]
    if size is None:
        return _NOT_IN_WORKLOAD
    required, preferred = group.get("required", ""), group.get("preferred", "")
    if network := group.get("networkTier"):
        key = tier_key(state, group)
        if network["isHard"] and not key:
            return _NO_TIER.about(tier=network["tier"])
        what, stated = ("required", required) if network["isHard"] else ("preferred", preferred)
        if key and stated not in ("", key):
            return _TWO_KEYS.about(what=what, keys=words.listed(sorted([key, stated])))
        required, preferred = (key, preferred) if network["isHard"] else (required, key or preferred)
    tasks = group.get("minTaskMember", {})
    return GangTerms(
        max(size, sum(tasks.values()), 1),
        size > 0,
        tasks,
        group.get("minResources", {}),
        required,
        preferred,
        bool(required or preferred),
        "fallsTogether" in group,
        "neverPreempts" in group,
    )


def quorum_of(gang: Gang, terms: GangTerms) -> Quorum | None:
    """None while too few members are there."""
    if gang.placed:
        return Quorum(1, is_alone=True)
    waiting = len(gang.waiting)
    if waiting >= terms.size and all(_waiting_of(gang, task) >= count for task, count in terms.tasks.items()):
        return Quorum(terms.size, terms.tasks, is_start=True)
    # The last pods of a Job are fewer than it ran at once. What an earlier Job left behind does not count.
    owners = {pod.profile.group for pod in gang.waiting.values()} if gang.succeeded else ()
    done = sum(gang.succeeded[owner] for owner in owners)
    return Quorum(waiting) if done and waiting + done >= terms.size else None


def _waiting_of(gang: Gang, task: str) -> int:
    return sum(len(pods) for pods in gang.shapes.values() if task_of(next(iter(pods.values())).profile) == task)
