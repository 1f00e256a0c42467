"""What buying and deleting machines must never do, judged from the simulated cloud and the log as each call lands."""

import re
from collections.abc import Callable

import orjson

from deadreckon.schemas import names
from deadreckon.schemas.base import Json, parse_time
from deadreckon.schemas.pools.commands import NodeCreate
from deadreckon.simulation.cluster import fit, pool_limits, reading
from deadreckon.simulation.cluster.cloud import CloudMachine
from deadreckon.simulation.cluster.cluster import SimulatedCluster
from deadreckon.simulation.cluster.provider import SimulatedProvider
from deadreckon.simulation.cluster.store import Change
from deadreckon.simulation.faults.invariants import Violation
from deadreckon.simulation.faults.kafka import MemoryKafka, command_in, entry_in
from deadreckon.simulation.faults.loop import Process, current_process
from deadreckon.streams.log import Record

# Each of these can call for one more machine, beside the pods that were made for any reason but an eviction of ours.
_CAUSES = (
    *("machines that never join", "nodes smaller than declared", "vanished machines", "interruptions"),
    *("Nodes deleted by hand", "lost provider replies"),
)
# And each of these for a new machine in the place of every one that runs.
_CAUSES_FOR_ALL = ("drifts", "changed prices", "spells of expiry", "clock jumps", "lost histories", "resets")
_MOST_MACHINES_FOR_A_CAUSE = 2
_MOST_MACHINES_FOR_HEADROOM = 3


class SpendingChecker:
    def __init__(
        self,
        cluster: SimulatedCluster,
        kafka: MemoryKafka,
        provider: SimulatedProvider,
        report: Callable[[Violation], None],
    ) -> None:
        self._cluster, self._cloud, self._store = cluster, cluster.cloud, cluster.store
        self._report = report
        # By launch: its first `node.create`, and the journal offsets of that, of its first `node.abandon`, and of the
        # entry that first showed it failed.
        self._orders: dict[str, Json] = {}
        self._ordered: dict[str, int] = {}
        self._abandoned: dict[str, int] = {}
        self._shown_failed: dict[str, int] = {}
        self._last_reset = -1
        # Which actuator has deleted which launch.
        self._deleted_by: list[tuple[Process | None, str]] = []
        # Machines that no decider can know of until a list shows them.
        self._strays: set[str] = set()
        self._were_ready: set[str] = set()
        # By UID, the journal offset at which a drain first evicted each pod, and that first showed it on a node.
        self._drained: dict[str, int] = {}
        self._shown_bound: dict[str, int] = {}
        self._bound_by_us: set[str] = set()
        self._pods_wanted = 0
        self._most_at_once = 0
        provider.create_observers.append(self._on_create_call)
        provider.deleted_observers.append(lambda launch: self._deleted_by.append((current_process(), launch)))
        self._cloud.start_observers.append(self._on_start)
        self._cloud.delete_observers.append(self._on_delete)
        cluster.store.observe("Pod", self._on_pod)
        cluster.store.observe("Node", self._on_node)
        kafka.observe("journal", self._on_entry)
        kafka.observe("commands", self._on_command)
        kafka.observe("bindings", self._on_outcomes)

    def _fail(self, invariant: str, detail: str) -> None:
        self._report(Violation(invariant, detail))

    def _on_entry(self, record: Record) -> None:
        for fact in entry_in(record)["events"]:
            if fact["type"] == "history.lost":
                self._last_reset = record.offset
            elif fact["type"] == "node.failed":
                self._shown_failed.setdefault(fact["data"]["launch"], record.offset)
            elif fact["type"] == "pod.observed" and "node" in fact["data"]:
                self._shown_bound.setdefault(fact["data"]["uid"], record.offset)

    def _on_command(self, record: Record) -> None:
        command = command_in(record)
        if command.type == "node.abandon":
            self._abandoned.setdefault(command.data["launch"], command.offset)
        elif command.type == "pod.evict" and command.data.get("plan"):
            self._drained.setdefault(command.data["uid"], command.offset)
        elif command.type == "node.create":
            self._check_order(command.data, command.offset)
        elif command.type == "node.cordon" and _cause_of(command.data["reason"]):
            self._cluster.tally[_cause_of(command.data["reason"])] += 1
        elif command.type == "object.warn" and command.data["code"] == "HeadroomUnusable":
            self._cluster.tally["pauses of headroom"] += 1

    def _check_order(self, order: Json, offset: int) -> None:
        launch = order["launch"]
        self._ordered.setdefault(launch, offset)
        first = self._orders.setdefault(launch, order)
        if first is order:
            self._check_saving(order, offset)
        if any(first[field] != order[field] for field in ("pool", "type", "zone", "capacityType")):
            self._fail("launches", f"{launch} was for {first['type']} in {first['zone']}, and then for {order['type']}")
        if min(self._abandoned.get(launch, offset), self._shown_failed.get(launch, offset)) < offset:
            self._fail("launches", f"{launch} was ordered again after it had failed or was abandoned")

    def _check_saving(self, order: Json, offset: int) -> None:
        """While nothing calls for new nodes at any price, each replacement must cost less, so none can cycle."""
        old = [self._cloud.started.get(name) for name in _replaced_by(order)]
        known = [each for each in old if each and not each.interrupted]
        if not old or len(known) < len(old) or any(self._cluster.tally[each] for each in _CAUSES_FOR_ALL):
            return
        same_step = (each for launch, each in self._orders.items() if self._ordered[launch] == offset)
        price = sum(each["price"] for each in same_step if each["reason"] == order["reason"])
        if round(price - sum(each.price for each in known), 6) >= 0:
            self._fail("churn", f"nodes for {price:g} an hour were ordered {order['reason']}, which saves nothing")

    def _on_create_call(self, order: NodeCreate) -> None:
        """The cloud forgets a deleted machine's launch, so either of these could start a second one."""
        if (current_process(), order.launch) in self._deleted_by:
            self._fail("launches", f"{order.launch} was created by the actuator that had deleted it")
        if parse_time(order.expires) < self._cluster.now():
            self._fail("launches", f"{order.launch} was created after its command had expired")

    def _on_outcomes(self, record: Record) -> None:
        for outcome in orjson.loads(record.value or b""):
            launch = outcome["data"].get("launch")
            if outcome["type"] == "node.failed" and launch not in self._cloud.settled:
                self._fail("launches", f"{launch} was called failed, though the cloud neither refused nor deleted it")

    def _on_pod(self, change: Change) -> None:
        if change.old is None and not reading.resident(change.new):
            self._pods_wanted += 1
        elif change.request == "bind":
            self._bound_by_us.add(reading.uid(change.new))
        elif change.request == "evict" and change.old and reading.active(change.old):
            self._pods_wanted -= 1
            self._check_replacements(change.new)

    def _check_replacements(self, pod: Json) -> None:
        host, decided = reading.node_of(pod), self._drained.get(reading.uid(pod))
        if decided is None or self._cloud.is_interrupted(host):
            return
        for launch, order in self._orders.items():
            ended = min(self._abandoned.get(launch, decided), self._shown_failed.get(launch, decided))
            is_awaited = self._last_reset < self._ordered[launch] <= decided <= ended
            if host in _replaced_by(order) and is_awaited and launch not in self._were_ready:
                self._fail("replacements", f"{reading.name(pod)} was evicted from {host} before {launch} was ready")

    def _on_node(self, change: Change) -> None:
        node = change.new
        if (machine := self._cloud.started.get(reading.name(node))) is None:
            return
        if change.deleted and not change.request:
            self._strays.add(machine.name)
        elif reading.ready(node) and all(map(fit.is_ours, reading.taints(node))):
            self._were_ready.add(machine.launch)

    def _on_start(self, machine: CloudMachine) -> None:
        if machine.launch in self._cloud.settled or self._ordered[machine.launch] < self._last_reset:
            self._cluster.tally["stray machines"] += 1
            self._strays.add(machine.name)
            return
        counted = [each for each in self._cloud.machines.values() if each.name not in self._strays]
        pool = self._store.get("NodePool", ("", machine.pool))
        if pool and (overrun := pool_limits.overrun(pool, counted)):
            self._fail("limits", f"{machine.name} took the pool past {overrun}")
        self._most_at_once = max(self._most_at_once, len(counted))
        self._check_churn()

    def _check_churn(self) -> None:
        tally = self._cluster.tally
        causes = self._pods_wanted + sum(tally[each] for each in _CAUSES)
        causes += min(self._most_at_once, self._pods_wanted) * sum(tally[each] for each in _CAUSES_FOR_ALL)
        bought = len(self._cloud.started) - len(self._strays)
        if bought > _MOST_MACHINES_FOR_A_CAUSE * (causes + _MOST_MACHINES_FOR_HEADROOM):
            self._fail("churn", f"{bought} machines were bought for {causes} pods, losses and changes of the pool")

    def _on_delete(self, machine: CloudMachine) -> None:
        node = self._store.get("Node", ("", machine.name))
        if node is None or machine.interrupted:
            return
        # A drain's own removal looks at the node just before, so there only our own binds count.
        decided = -1 if names.DRAINED in reading.annotations(node) else self._abandoned.get(machine.launch, -1)
        for pod in filter(reading.active, fit.pods_on(self._store, machine.name)):
            was_known = (
                reading.uid(pod) in self._bound_by_us or self._shown_bound.get(reading.uid(pod), decided) < decided
            )
            if was_known and not reading.resident(pod):
                self._fail("machines", f"{machine.name} was deleted under {reading.name(pod)}")


def _replaced_by(order: Json) -> list[str]:
    """Only its reason says what a launch is for. A long list ends in such as "2 more"."""
    found = re.fullmatch("to replace (.*)", order["reason"])
    return re.split(", | and ", found[1]) if found else []


def _cause_of(cordon_reason: str) -> str:
    """What a replaced node is counted as. Empty for any other."""
    if "replaced by" not in cordon_reason:
        return ""
    cause = "on expiry" if "expired" in cordon_reason else "on drift" if "revision" in cordon_reason else "by price"
    return f"replaced {cause}"
