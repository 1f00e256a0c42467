"""Each gang's members, by what they are doing. It is derived from the pods, and one change costs one update."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal, NamedTuple, get_args

from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.profile import Profile
from deadreckon.schemas.stored.keys import canonical, key_of

# `queued` includes those in a line. `absent` ones are gated, backing off, parked or another scheduler's.
Role = Literal[
    "queued", "grouped", "nominated", "reserved", "preparing", "assumed", "bound", "succeeded", "absent", "over"
]
WAITING: tuple[Role, ...] = ("queued", "grouped", "nominated", "reserved")
PLACED: tuple[Role, ...] = ("assumed", "bound")

_BY_STAGE: dict[str, Role] = {"stuck": "queued", "preparing": "preparing", "assumed": "assumed"}
_BY_STAGE |= {role: role for role in WAITING}


class Filed(NamedTuple):
    role: Role
    profile: Profile
    node: str
    # Equal for members that need the same of a node, though their labels may differ.
    shape: str


def role_of(pod: PodInfo) -> Role:
    if pod.fact["phase"] == "Succeeded":
        return "succeeded"
    if pod.finished or pod.terminating:
        return "over"
    if pod.node:
        return "bound"
    return _BY_STAGE.get(pod.scheduling.stage, "absent") if pod.scheduling else "absent"


def task_of(profile: Profile) -> str:
    return profile.shape["gang"].get("task", "")


def in_order(pods: Iterable[PodInfo]) -> list[PodInfo]:
    return sorted(pods, key=lambda pod: (pod.fact.get("created", 0), pod.fact["name"]))


def _count(counter: Counter[str], key: str, change: int) -> None:
    counter[key] += change
    if not counter[key]:
        del counter[key]


class Gang:
    def __init__(self, key: str) -> None:
        self.key = key
        self.full_name, _, self.api = key.rpartition("/")
        self.members: dict[str, PodInfo] = {}
        self.by_role: dict[Role, dict[str, PodInfo]] = {role: {} for role in get_args(Role)}
        # The waiting members: all, by their shape, and those that are charged to a node.
        self.waiting: dict[str, PodInfo] = {}
        self.shapes: dict[str, dict[str, PodInfo]] = {}
        self.seated: dict[str, PodInfo] = {}
        self.placed: dict[str, PodInfo] = {}
        self.placed_needs = Counter[str]()
        # By the UID of their controller.
        self.succeeded = Counter[str]()
        # The values that its unfinished members state of these fields of their membership.
        self.stated = {field: Counter[str]() for field in ("size", "required", "preferred")}

    @property
    def object_key(self) -> str:
        """Its PodGroup's, or its Workload's."""
        return f"{self.full_name.partition(':')[0]}/{self.api}" if self.api == "workload" else self.key

    @property
    def has_begun(self) -> bool:
        return bool(self.placed or self.by_role["preparing"])

    def adjust(self, pod: PodInfo, filed: Filed, change: int) -> None:
        role, profile = filed.role, filed.profile
        tables = [self.members, self.by_role[role]]
        if role in WAITING:
            tables += [self.waiting, self.shapes.setdefault(filed.shape, {}), *([self.seated] if filed.node else ())]
        elif role in PLACED:
            tables.append(self.placed)
            for resource, amount in profile.needs:
                _count(self.placed_needs, resource, change * amount)
        elif role == "succeeded":
            _count(self.succeeded, profile.group, change)
        for table in tables:
            if change > 0:
                table[pod.uid] = pod
            else:
                del table[pod.uid]
        if role in WAITING and not self.shapes[filed.shape]:
            del self.shapes[filed.shape]
        for field, value in profile.shape["gang"].items() if role not in ("succeeded", "over") else ():
            if field in self.stated:
                _count(self.stated[field], str(value), change)


class Roster:
    def __init__(self, pods: Iterable[PodInfo]) -> None:
        self.gangs: dict[str, Gang] = {}
        self.filed: dict[str, Filed] = {}
        # By the key of a PodGroup or a Workload: the gangs that have members.
        self.of_object: dict[str, set[str]] = {}
        for pod in pods:
            if pod.profile.gang:
                self.file(pod)

    def gang(self, key: str) -> Gang:
        return self.gangs.get(key) or Gang(key)

    def file(self, pod: PodInfo, is_gone: bool = False) -> tuple[Filed | None, Filed | None]:
        """Returns how it was filed, and how it is now."""
        before, profile, now = self.filed.pop(pod.uid, None), pod.profile, None
        if before:
            self.gangs[before.profile.gang].adjust(pod, before, -1)
        if profile.gang and not is_gone:
            is_same = before is not None and before.profile is profile
            shape = before.shape if before and is_same else key_of(canonical([profile.shape, profile.scheduler]))
            now = self.filed[pod.uid] = Filed(role_of(pod), profile, pod.charged_node, shape)
            if (gang := self.gangs.get(profile.gang)) is None:
                gang = self.gangs[profile.gang] = Gang(profile.gang)
                self.of_object.setdefault(gang.object_key, set()).add(gang.key)
            gang.adjust(pod, now, 1)
        if before and not (left := self.gangs[before.profile.gang]).members:
            del self.gangs[left.key]
            self.of_object[left.object_key].remove(left.key)
            if not self.of_object[left.object_key]:
                del self.of_object[left.object_key]
        return before, now
