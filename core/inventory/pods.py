"""Every known pod, by UID. Bound, unfinished pods are stored as one row per node, the rest as a row each."""

from collections.abc import Collection
from sys import intern
from typing import TypedDict

from deadreckon.core.inventory.charges import ChargeOwner, Standing, Thing
from deadreckon.core.inventory.profile import Profile, Profiles
from deadreckon.core.inventory.replicas import ReplicaDecoder
from deadreckon.core.kernel.rows import Detached, Store, Table
from deadreckon.schemas.concerns.permits import Permit
from deadreckon.schemas.concerns.preparation import HOLDS, HoldsRow
from deadreckon.schemas.kinds.pod import PodFact
from deadreckon.schemas.kinds.selectors import NODE_NAME
from deadreckon.schemas.stored.rows import BY_NODE, OFF_NODE, NodePodsRow, PodRow, Scheduling

FINISHED = ("Succeeded", "Failed")


class PodReference(TypedDict):
    namespace: str
    name: str
    uid: str


class PodInfo(ChargeOwner):
    __slots__ = (
        "arrival",
        "fact",
        "finished",
        "holds",
        "home",
        "is_plain",
        "node",
        "permit",
        "profile",
        "scheduling",
        "seen",
        "uid",
        "vm_ended",
    )

    def __init__(self, fact: PodFact, profile: Profile) -> None:
        self.uid = fact["uid"]
        self.seen = 0
        self.arrival = 0
        self.vm_ended = False
        self.scheduling: Scheduling | None = None
        self.permit: Permit | None = None
        # What its charge holds besides its claims, until it is seen bound.
        self.holds: tuple[Thing, ...] = ()
        self.update(fact, profile)

    def update(self, fact: PodFact, profile: Profile) -> None:
        self.fact = fact
        self.profile = profile
        if node := fact.get("node", ""):
            # So that a node's pods keep one copy of its name.
            node = fact["node"] = intern(node)
        self.node = node
        self.finished = fact["phase"] in FINISHED
        # The node that it is seen to occupy.
        self.home = "" if self.finished else self.node
        # It has no checks, fleet, gang, claims or host ports, is no daemon, and has none of these to report.
        self.is_plain = profile.is_plain and not (
            "failure" in fact or "unschedulable" in fact or "strayTopology" in fact
        )

    @property
    def awaits_node(self) -> bool:
        """It may be assumed or reserved on one already."""
        return not (self.node or self.finished or self.terminating)

    @property
    def pinned_node(self) -> str:
        """The DaemonSet controller pins a pod by `matchFields`, in every term of its node affinity."""
        if self.profile.owner is None or self.profile.owner[0] != "DaemonSet":
            return ""
        pins = {
            next(
                (values[0] for key, operator, values in term if (key, operator, len(values)) == (NODE_NAME, "In", 1)),
                "",
            )
            for term in self.profile.shape.get("nodeAffinity", ())
        }
        return pins.pop() if len(pins) == 1 else ""

    @property
    def is_movable(self) -> bool:
        return not (self.resident or self.terminating)

    @property
    def full_name(self) -> str:
        return f"{self.fact['namespace']}/{self.fact['name']}"

    @property
    def standing(self) -> Standing:
        if self.scheduling is None:
            return "confirmed"
        return "assumed" if self.scheduling.stage == "assumed" else "reserved"

    @property
    def uses_claims(self) -> bool:
        return True

    @property
    def charged_node(self) -> str:
        return self.scheduling.target if self.scheduling else self.home

    @property
    def terminating(self) -> bool:
        return self.profile.terminating

    @property
    def resident(self) -> bool:
        return "resident" in self.fact

    def reference(self) -> PodReference:
        return {"namespace": self.fact["namespace"], "name": self.fact["name"], "uid": self.uid}

    def row(self) -> PodRow:
        return PodRow(self.fact, self.seen, self.arrival, self.vm_ended, self.scheduling, self.permit)


class NodePods:
    __slots__ = ("changed_at", "pods")

    def __init__(self, changed_at: int) -> None:
        self.changed_at = changed_at
        self.pods: dict[str, PodInfo] = {}


class _OffNode(Table[PodInfo]):
    def stored(self, key: str) -> PodRow:
        return self[key].row()


class _ByNode(Table[NodePods]):
    def stored(self, key: str) -> NodePodsRow:
        pods = self[key].pods
        return NodePodsRow(self[key].changed_at, [pods[uid].row() for uid in sorted(pods)])

    def is_detached(self, stored: NodePodsRow) -> bool:
        # A pod's fact is replaced, and never changed.
        return not any(pod.scheduling or pod.permit for pod in stored.pods)


class Pods(dict[str, PodInfo]):
    __slots__ = ("_holds", "by_name", "by_node", "off_node", "profiles")

    def __init__(self, store: Store, profiles: Profiles) -> None:
        super().__init__()
        self.profiles = profiles
        self.by_name: dict[str, PodInfo] = {}
        self.off_node = store.attach(OFF_NODE, _OffNode())
        self.by_node = store.attach(BY_NODE, _ByNode())
        self._restore_all(store)
        self._holds = store.table(HOLDS)
        for uid, held in self._holds.items():
            self[uid].holds = tuple(Thing(*thing) for thing in held.things)

    def set_holds(self, pod: PodInfo, holds: tuple[Thing, ...]) -> None:
        pod.holds = holds
        if holds:
            self._holds.put(pod.uid, HoldsRow([(thing.kind, thing.name, thing.purpose) for thing in holds]))
        else:
            self._holds.drop(pod.uid)

    def _restore_all(self, store: Store) -> None:
        replicas = ReplicaDecoder(self.profiles)

        def restore(row: PodRow, fact: PodFact) -> PodInfo:
            return self._restore(row, fact, replicas.profile_of(fact))

        for uid, row in store.restored(OFF_NODE):
            self.off_node[uid] = restore(row, row.fact)
        for node, stored in store.undecoded(BY_NODE):
            if isinstance(stored, Detached):
                # Copies, because a fact is given its profile's values, and another model may hold the original.
                changed_at, pods = stored.row.changed_at, [restore(row, row.fact.copy()) for row in stored.row.pods]
            else:
                changed_at, decoded = replicas.decode(stored)
                pods = [self._restore(row, row.fact, profile) for row, profile in decoded]
            node_pods = self.by_node[node] = NodePods(changed_at)
            node_pods.pods = {pod.uid: pod for pod in pods}

    def _restore(self, row: PodRow, fact: PodFact, profile: Profile) -> PodInfo:
        pod = PodInfo(fact, profile)
        pod.seen, pod.arrival, pod.vm_ended = row.seen, row.arrival, row.vm_ended
        pod.scheduling, pod.permit = row.scheduling, row.permit
        self[pod.uid] = self.by_name[pod.full_name] = pod
        return pod

    def on(self, node: str) -> Collection[PodInfo]:
        """Its bound, unfinished pods, in no order."""
        node_pods = self.by_node.get(node)
        return node_pods.pods.values() if node_pods else ()

    def touch(self, pod: PodInfo) -> None:
        if home := pod.home:
            self.by_node.touch(home)
        else:
            self.off_node.touch(pod.uid)

    def add(self, pod: PodInfo, now: int) -> None:
        self[pod.uid] = self.by_name[pod.full_name] = pod
        self._file(pod, now)

    def remove(self, pod: PodInfo, now: int) -> None:
        del self[pod.uid], self.by_name[pod.full_name]
        self._unfile(pod, pod.home, now)

    def replace_fact(self, pod: PodInfo, fact: PodFact, profile: Profile, now: int) -> None:
        old_home = pod.home
        pod.update(fact, profile)
        if pod.home == old_home:
            self.touch(pod)
        else:
            self._unfile(pod, old_home, now)
            self._file(pod, now)

    def _file(self, pod: PodInfo, now: int) -> None:
        if home := pod.home:
            self.note_change(home, now).pods[pod.uid] = pod
        else:
            self.off_node.put(pod.uid, pod)

    def _unfile(self, pod: PodInfo, home: str, now: int) -> None:
        if home:
            del self.note_change(home, now).pods[pod.uid]
        else:
            self.off_node.drop(pod.uid)

    def note_change(self, node: str, now: int) -> NodePods:
        """Note that the node's pods have changed."""
        node_pods = self.by_node.put(node, self.by_node.get(node) or NodePods(now))
        node_pods.changed_at = now
        return node_pods

    def forget_if_empty(self, node: str) -> None:
        if not self.on(node):
            self.by_node.drop(node)
