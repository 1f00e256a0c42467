"""Nothing is decided for a cluster that its watcher cannot see. It is judged from the API server and the log."""

import asyncio
from collections.abc import Callable

from deadreckon.schemas.base import SECOND, parse_time
from deadreckon.simulation.cluster.api import SimulatedApi
from deadreckon.simulation.cluster.cluster import SimulatedCluster
from deadreckon.simulation.faults.invariants import Violation
from deadreckon.simulation.faults.kafka import MemoryKafka, command_in, entry_in
from deadreckon.streams.log import Record

# The 45 s that are promised, and what the simulated faults can add: a heartbeat's slow write and its late copy, and
# clocks that go back.
_BLIND_SECONDS = 45
_SLACK_SECONDS = 30
_NEEDS_NO_VIEW = (
    "check.receipt",
    "room.allocate",
    "room.unavailable",
    "room.status",
    "cluster.barrier",
    "cluster.relist",
)


class BlindnessChecker:
    def __init__(
        self, cluster: SimulatedCluster, kafka: MemoryKafka, api: SimulatedApi, report: Callable[[Violation], None]
    ) -> None:
        self._cluster, self._api, self._report = cluster, api, report
        self._has_heartbeats = False
        self._last_on_pods: list[int] = []
        # By journal offset: the kind that had gone unseen when the entry was made, and for how long.
        self._blind: dict[int, tuple[str, float]] = {}
        kafka.observe("journal", self._on_entry)
        kafka.observe("commands", self._on_command)

    def _on_entry(self, record: Record) -> None:
        entry = entry_in(record)
        facts = entry["events"]
        if any(fact["type"] == "history.lost" for fact in facts):
            self._has_heartbeats = False
        kind = min(("Node", "Pod"), key=lambda kind: self._api.served_at.get(kind, 0))
        seconds = asyncio.get_running_loop().time() - self._api.served_at.get(kind, 0)
        # An entry is decided as of its own time, however long its append then waits for Kafka.
        seconds -= max(0, record.time - parse_time(entry["time"])) / SECOND
        if self._has_heartbeats and seconds > _BLIND_SECONDS + _SLACK_SECONDS:
            self._blind[record.offset] = kind, seconds
            self._cluster.tally["entries while blind"] += 1
        for fact in facts:
            topic, _, *place = fact.get("source", ("", 0))
            # One that an older logic passed over may be read again later, and is then ignored as a repeat.
            if topic == "pods" and place > self._last_on_pods:
                self._last_on_pods = place
                self._has_heartbeats |= fact["type"] == "watcher.heartbeat"

    def _on_command(self, record: Record) -> None:
        command = command_in(record)
        if command.offset in self._blind and command.type not in _NEEDS_NO_VIEW:
            kind, seconds = self._blind[command.offset]
            detail = f"{command.type} {command.id} was decided {seconds:.0f} s after any {kind} could be seen"
            self._report(Violation("blindness", detail))
