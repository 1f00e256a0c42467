"""What must never happen to volumes and devices, judged from the simulated cluster and the log.

Only what was first decided under a logic that knows them is judged.
"""

import asyncio
from collections.abc import Callable, Iterator
from math import inf

from deadreckon.schemas.base import Json
from deadreckon.simulation.cluster import claims, reading
from deadreckon.simulation.cluster.cluster import SimulatedCluster
from deadreckon.simulation.cluster.store import Change
from deadreckon.simulation.faults.invariants import CLAIMS_FROM_LOGIC, Violation
from deadreckon.simulation.faults.kafka import MemoryKafka, command_in, entry_in
from deadreckon.streams.log import Record

_WRITES = ("volume.", "resourceclaim.", "write.")
# Longer than any policy here waits before it repeats a command.
_REPEAT_SECONDS = 11
# Far more than such a run needs, unless commands and their effects chase each other.
_MOST_ENTRIES = 10_000


class ClaimChecker:
    def __init__(
        self,
        cluster: SimulatedCluster,
        kafka: MemoryKafka,
        logic_at: Callable[[int], int],
        report: Callable[[Violation], None],
    ) -> None:
        self._cluster, self._store = cluster, cluster.store
        self._logic_at, self._report = logic_at, report
        # By UID, the journal offset that first showed each object, and that first sent each pod to a node.
        self._shown: dict[str, int] = {}
        self._sent: dict[str, int] = {}
        # By name, the UID of the first claim that the journal showed.
        self._first_claims: dict[str, str] = {}
        self._last_write, self._written_at = "", -inf
        cluster.store.observe("Pod", self._on_pod)
        cluster.store.observe(claims.VOLUME, self._on_volume)
        cluster.store.observe(claims.DEVICE_CLAIM, self._on_device_claim)
        kafka.observe("journal", self._on_entry)
        kafka.observe("commands", self._on_command)

    def unrest(self) -> Iterator[str]:
        if asyncio.get_running_loop().time() < self._written_at + _REPEAT_SECONDS:
            yield f"{self._last_write} is still being sent"
        placed = set(map(reading.uid, claims.placed_pods(self._store)))
        for claim in self._store.all(claims.DEVICE_CLAIM):
            if claims.devices_of(claim) and placed.isdisjoint(claims.consumers_of(claim)):
                yield f"{reading.name(claim)} keeps {claims.devices_of(claim)[0]} for no pod that has a node"

    def _on_entry(self, record: Record) -> None:
        if record.offset > _MOST_ENTRIES:
            self._report(Violation("loops", f"the journal has grown past {_MOST_ENTRIES} entries"))
        for fact in entry_in(record)["events"]:
            if fact["type"].endswith(".observed"):
                self._shown.setdefault(fact["data"]["uid"], record.offset)
            if fact["type"] == "pvc.observed":
                self._first_claims.setdefault(fact["data"]["name"], fact["data"]["uid"])

    def _on_command(self, record: Record) -> None:
        command = command_in(record)
        if command.type == "pod.bind" and not command.shadow:
            self._sent.setdefault(command.data["uid"], command.offset)
        elif command.type.startswith(_WRITES):
            self._last_write = f"{command.type} {command.data['name']}"
            self._written_at = asyncio.get_running_loop().time()
            if command.shadow:
                self._report(Violation("claims", f"{self._last_write} was decided in shadow mode"))

    def _on_pod(self, change: Change) -> None:
        pod, store = change.new, self._store
        sent = self._sent.get(reading.uid(pod))
        if change.request != "bind" or sent is None or self._logic_at(sent) < CLAIMS_FROM_LOGIC:
            return
        host = reading.node_of(pod)
        bound = f"{reading.name(pod)} was bound to {host}"
        node = store.get("Node", ("", host))
        if node and (lack := claims.why_unprepared(store, pod, node)) and not self._has_unseen_namesake(pod, sent):
            self._report(Violation("claims", f"{bound}, where {lack}"))
        if rival := claims.rival_for(store, pod):
            self._report(Violation("single-pod", f"{bound}, while {rival} uses its ReadWriteOncePod claim"))
        # No command shows when a pod is given its node, so a limit counts if it was known before the pod was.
        limits = store.get("CSINode", ("", host))
        is_known = limits and self._shown.get(reading.uid(limits), inf) < self._shown[reading.uid(pod)]
        if is_known and claims.exceeds_attach_limit(store, pod, host):
            self._report(Violation("attach-limits", f"{bound}, which can attach no more volumes"))

    def _has_unseen_namesake(self, pod: Json, sent: int) -> bool:
        """A pod names its claim without a UID, so one that was made again passes for the old until it is seen."""
        for name in reading.claims(pod):
            uid = reading.uid(claim) if (claim := claims.claim_named(self._store, name)) else ""
            if uid and self._first_claims.get(name, uid) != uid and self._shown.get(uid, inf) > sent:
                return True
        return False

    def _on_volume(self, change: Change) -> None:
        had = change.old["spec"].get("claimRef") if change.request and change.old else None
        if had and had != change.new["spec"].get("claimRef"):
            self._report(Violation("claims", f"{reading.name(change.new)} was taken from the claim {had['name']}"))

    def _on_device_claim(self, change: Change) -> None:
        claim, name = change.new, reading.name(change.new)
        if not change.request or change.old is None:
            return
        given = [device for each in self._store.all(claims.DEVICE_CLAIM) for device in claims.devices_of(each)]
        for device in claims.devices_of(claim):
            if given.count(device) > 1:
                self._report(Violation("devices", f"{device} was allocated a second time, to {name}"))
        dropped = set(claims.consumers_of(change.old)) - set(claims.consumers_of(claim))
        for pod in claims.placed_pods(self._store):
            if reading.uid(pod) in dropped:
                self._report(Violation("devices", f"{name} was taken from {reading.name(pod)}, which has its node"))
