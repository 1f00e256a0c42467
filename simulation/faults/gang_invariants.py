"""What must never happen to gangs, judged from the simulated cluster and the log.

Only what was first decided under a logic that knows them is judged.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from math import inf

from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.schemas.commands import Command
from deadreckon.simulation.cluster import claims, reading
from deadreckon.simulation.cluster.claim_manifests import REQUIRED_TOPOLOGY
from deadreckon.simulation.cluster.cluster import SimulatedCluster
from deadreckon.simulation.cluster.store import Change
from deadreckon.simulation.faults.invariants import CLAIMS_FROM_LOGIC, Violation
from deadreckon.simulation.faults.kafka import MemoryKafka, command_in, entry_in
from deadreckon.streams.log import Record


class GangChecker:
    """Binds land one by one, so a start is judged by the commands of one journal entry."""

    def __init__(
        self,
        cluster: SimulatedCluster,
        kafka: MemoryKafka,
        logic_at: Callable[[int], int],
        report: Callable[[Violation], None],
    ) -> None:
        self._cluster, self._store = cluster, cluster.store
        self._logic_at, self._report = logic_at, report
        # These outlive their objects: each member's gang by UID, each gang's PodGroup, and each node's zone.
        self._gang_of: dict[str, str] = {}
        self._groups: dict[str, Json] = {}
        self._zones: dict[str, str] = {}
        # By gang, its members that were ever sent to a node; by UID, the journal offset that first showed a pod ending.
        self._sent: defaultdict[str, set[str]] = defaultdict(set)
        self._ended: dict[str, int] = {}
        # The newest offset that has commands, and its binds by gang and UID.
        self._offset = -1
        self._binds: dict[str, dict[str, str]] = {}
        self._losses: list[int] = []
        # Gangs that may stay incomplete: they were whole, we said that they are stuck, or no decider saw them start.
        self._left_alone: set[str] = set()
        cluster.store.observe("Pod", self._on_pod)
        cluster.store.observe("PodGroup", self._on_group)
        cluster.store.observe("Node", self._on_node)
        kafka.observe("journal", self._on_entry)
        kafka.observe("commands", self._on_command)

    def unrest(self) -> Iterator[str]:
        for group in self._store.all("PodGroup"):
            name, size = reading.name(group), group["spec"]["minMember"]
            if name not in self._left_alone and 0 < (count := self._count_bound(name)) < size:
                yield f"{name} has only {count} of its {size} members, and was never whole"

    def _count_bound(self, gang: str) -> int:
        return sum(reading.gang_of(pod) == gang and reading.active(pod) for pod in claims.placed_pods(self._store))

    def _on_group(self, change: Change) -> None:
        self._groups[reading.name(change.new)] = change.new

    def _on_node(self, change: Change) -> None:
        self._zones[reading.name(change.new)] = reading.labels(change.new).get(names.ZONE, "")

    def _on_pod(self, change: Change) -> None:
        if gang := reading.gang_of(change.new):
            self._gang_of[reading.uid(change.new)] = gang
            if gang in self._groups and self._count_bound(gang) >= self._groups[gang]["spec"]["minMember"]:
                self._cluster.tally["whole gangs"] += gang not in self._left_alone
                self._left_alone.add(gang)

    def _on_entry(self, record: Record) -> None:
        for fact in entry_in(record)["events"]:
            if fact["type"] == "pod.deleted" or (fact["type"] == "pod.observed" and fact["data"].get("terminating")):
                self._ended.setdefault(fact["data"]["uid"], record.offset)
            elif fact["type"] == "history.lost":
                self._losses.append(record.offset)
                self._left_alone.update(self._sent)

    def _on_command(self, record: Record) -> None:
        command = command_in(record)
        if command.shadow or command.offset < self._offset:
            return
        if command.offset > self._offset:
            # Lost history can cut an entry's commands short.
            is_whole = not any(self._offset < loss <= command.offset for loss in self._losses)
            for name, binds in self._binds.items():
                if is_whole and self._logic_at(self._offset) >= CLAIMS_FROM_LOGIC:
                    self._check_start(name, binds)
                else:
                    self._left_alone.add(name)
                self._sent[name].update(binds)
            self._offset, self._binds = command.offset, {}
        if command.type == "object.warn" and command.data["code"] == "GangStuck":
            self._left_alone.add(command.data["name"])
        elif gang := self._gang_of.get(command.data.get("uid", "")):
            self._note(gang, command)

    def _note(self, gang: str, command: Command) -> None:
        data = command.data
        if command.type == "pod.bind":
            self._binds.setdefault(gang, {})[data["uid"]] = data["node"]
        elif command.type == "pod.evict" and data.get("plan"):
            is_doomed = self._cluster.cloud.is_interrupted(data["node"])
            if not is_doomed and self._logic_at(command.offset) >= CLAIMS_FROM_LOGIC:
                self._report(Violation("gangs", f"a drain of {data['node']} evicts {data['name']} from {gang}"))

    def _check_start(self, gang: str, binds: dict[str, str]) -> None:
        if any(self._ended.get(uid, inf) >= self._offset for uid in self._sent[gang]):
            return
        group = self._groups.get(gang)
        if group is None or len(binds) < group["spec"]["minMember"]:
            self._report(Violation("gangs", f"{gang} was started with only {len(binds)} members, at {self._offset}"))
        elif REQUIRED_TOPOLOGY in reading.annotations(group) and len({self._zones[n] for n in binds.values()}) > 1:
            self._report(Violation("gangs", f"{gang} was started in several zones, at {self._offset}"))
