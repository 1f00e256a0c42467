"""Harm to the cluster's owner by actions that the API server allows, judged from the simulated cluster as each lands.

An action is excused by what the journal had not yet shown when it was first decided, and by nothing in the model.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from deadreckon.schemas import names
from deadreckon.schemas.base import SECOND, Json, parse_time
from deadreckon.simulation.cluster import fit, manifests, reading
from deadreckon.simulation.cluster.cluster import SimulatedCluster
from deadreckon.simulation.cluster.store import Change
from deadreckon.simulation.faults.invariants import Violation
from deadreckon.simulation.faults.kafka import MemoryKafka, command_in, entry_in
from deadreckon.streams.log import Record

# Older logics do all of this harm, and must go on doing it when they are replayed.
FROM_LOGIC = 3
_NEW_NODE_SECONDS = 900
# How often a workload's pods may be evicted from one node for one purpose, each round replacing the last.
_MOST_ROUNDS = 3
_FENCES_FROM_LOGIC = 3


@dataclass(frozen=True)
class _Decision:
    offset: int
    # For an eviction: the pod that needs the space. Empty for a drain, and for a gang's release.
    preemptor: str
    is_drain: bool


class HarmChecker:
    def __init__(
        self,
        cluster: SimulatedCluster,
        kafka: MemoryKafka,
        logic_at: Callable[[int], int],
        report: Callable[[Violation], None],
    ) -> None:
        self._cluster, self._store = cluster, cluster.store
        self._logic_at, self._report = logic_at, report
        # By UID, the journal offset that first showed each object, and each pod running.
        self._shown: dict[str, int] = {}
        self._shown_running: dict[str, int] = {}
        # By command type and UID.
        self._decisions: dict[tuple[str, str], _Decision] = {}
        # Workloads that a drain took from two ready replicas to one, and the pod that it evicted.
        self._down_to_one: dict[str, str] = {}
        # The store's version at each pod's creation, and at the start of each round by workload, node and preemptor.
        self._created: dict[str, int] = {}
        self._rounds: defaultdict[tuple[str, str, str], list[int]] = defaultdict(list)
        self._ever_fenced: set[str] = set()
        cluster.store.observe("Pod", self._on_pod)
        cluster.store.observe("Node", self._on_node)
        kafka.observe("journal", self._on_entry)
        kafka.observe("commands", self._on_command)

    def _on_entry(self, record: Record) -> None:
        for fact in entry_in(record)["events"]:
            if fact["type"].endswith(".observed"):
                self._shown.setdefault(fact["data"]["uid"], record.offset)
                if fact["data"].get("phase") == "Running":
                    self._shown_running.setdefault(fact["data"]["uid"], record.offset)
            elif fact["type"] == "history.lost":
                # No object records whom we have evicted.
                self._rounds.clear()

    def _on_command(self, record: Record) -> None:
        command = command_in(record)
        if command.type in ("pod.bind", "pod.evict", "node.remove") and not command.shadow:
            decision = _Decision(command.offset, command.data.get("preemptor") or "", bool(command.data.get("plan")))
            self._decisions.setdefault((command.type, command.data["uid"]), decision)

    def _judged(self, command_type: str, found: Json) -> _Decision | None:
        decision = self._decisions.get((command_type, reading.uid(found)))
        return decision if decision and self._logic_at(decision.offset) >= FROM_LOGIC else None

    def _on_node(self, change: Change) -> None:
        node = change.new
        if any(taint["key"] == names.PREEMPTING for taint in reading.taints(node)):
            self._ever_fenced.add(reading.name(node))
        is_removal = change.request and (change.deleted or names.DRAINED in reading.annotations(node))
        is_doomed = self._cluster.cloud.is_interrupted(reading.name(node))
        if is_removal and not is_doomed and (decision := self._judged("node.remove", node)):
            self._check_data(node, decision)
            self._check_new_node(node, decision)

    def _check_data(self, node: Json, decision: _Decision) -> None:
        for volume in fit.volumes_on(self._store, reading.name(node)):
            claim = self._store.get("PersistentVolumeClaim", (manifests.NAMESPACE, volume["spec"]["claimRef"]["name"]))
            is_bound = claim is not None and claim["spec"].get("volumeName") == reading.name(volume)
            if claim and is_bound and _known(self._shown, volume, decision) and _known(self._shown, claim, decision):
                self._report(Violation("data", f"{reading.name(node)} was removed with {reading.name(volume)} on it"))

    def _check_new_node(self, node: Json, decision: _Decision) -> None:
        wanted_by = self._cluster.autoscaler.added_for.get(reading.name(node))
        pod = wanted_by and self._store.current(wanted_by)
        if not pod or reading.node_of(pod) or ("pod.bind", reading.uid(pod)) in self._decisions:
            return
        # A clock that jumps ahead makes the node old.
        age = self._cluster.now() - parse_time(node["metadata"]["creationTimestamp"])
        if age < _NEW_NODE_SECONDS * SECOND and _known(self._shown, pod, decision):
            self._report(Violation("new-nodes", f"{reading.name(node)} was removed while {reading.name(pod)} waited"))

    def _on_pod(self, change: Change) -> None:
        pod, before = change.new, change.old
        if before is None:
            self._created[reading.uid(pod)] = change.version
            return
        is_ours = change.request in ("evict", "delete") and reading.active(before)
        is_ours = is_ours and not self._cluster.cloud.is_interrupted(reading.node_of(pod))
        decision = self._judged("pod.evict", pod) if is_ours else None
        by_drain = decision is not None and decision.is_drain
        if decision:
            self._check_loop(pod, decision, change.version)
            self._check_fence(pod, decision)
        if decision and by_drain:
            self._check_job(pod, decision)
        if _serves(before) != (_serves(pod) and not change.deleted):
            self._check_availability(pod, by_drain)

    def _check_fence(self, pod: Json, decision: _Decision) -> None:
        """An eviction may land after its preemptor has gone, and the fence with it."""
        is_foreign = pod["spec"].get("schedulerName") == manifests.OTHER_SCHEDULER
        if decision.preemptor and is_foreign and self._logic_at(decision.offset) >= _FENCES_FROM_LOGIC:
            self._cluster.tally["other scheduler's pods preempted"] += 1
            if (host := reading.node_of(pod)) not in self._ever_fenced:
                self._report(Violation("fences", f"{reading.name(pod)} was preempted, and {host} was never fenced"))

    def _check_job(self, pod: Json, decision: _Decision) -> None:
        is_safe = reading.annotations(pod).get(names.SAFE_TO_EVICT) == "true"
        if reading.controller(pod).get("kind") == "Job" and not is_safe and _known(self._shown_running, pod, decision):
            self._report(Violation("jobs", f"a drain evicted {reading.name(pod)} while it ran"))

    def _check_availability(self, pod: Json, by_drain: bool) -> None:
        """`pod` has just begun or ceased to serve. A replica that someone else takes away is not our doing."""
        workload = _workload(pod)
        wanted = self._cluster.replicas.sets.get(workload)
        earlier = self._down_to_one.pop(workload, None)
        if not by_drain or not wanted or wanted.replicas < 2:
            return
        serving = sum(_workload(each) == workload and _serves(each) for each in self._store.all("Pod"))
        if serving == 1:
            self._down_to_one[workload] = reading.name(pod)
        elif not serving and earlier:
            detail = f"drains evicted {earlier} and {reading.name(pod)}, and {workload} has no ready replica"
            self._report(Violation("availability", detail))

    def _check_loop(self, pod: Json, decision: _Decision, version: int) -> None:
        if not (workload := _workload(pod)):
            return
        rounds = self._rounds[workload, reading.node_of(pod), decision.preemptor]
        if not rounds or self._created[reading.uid(pod)] > rounds[-1]:
            rounds.append(version)
        if len(rounds) > _MOST_ROUNDS:
            purpose = decision.preemptor or "a drain"
            detail = f"{workload} was evicted from {reading.node_of(pod)} for {purpose} in {len(rounds)} rounds"
            self._report(Violation("loops", detail))


def _known(shown: dict[str, int], found: Json, decision: _Decision) -> bool:
    """Timers fire before their entry's events are applied, so only an earlier entry counts."""
    return shown.get(reading.uid(found), decision.offset) < decision.offset


def _workload(pod: Json) -> str:
    return str(reading.controller(pod).get("name", ""))


def _serves(pod: Json) -> bool:
    return reading.active(pod) and reading.ready(pod)
