"""A history with our own doing taken out, which leaves the workload: what arrived, when, and for how long.

Gone are our binds, cordons, evictions and rooms, and what followed from them. A pod that we evicted and the one that
replaced it count as one. Repeats, stale observations and relists are resolved here, so that a rerun can number the
objects' versions afresh.
"""

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from deadreckon.core.inventory.lists import Lists, untagged
from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.schemas.commands import Command
from deadreckon.schemas.kinds.metadata import DERIVED_UID
from deadreckon.schemas.stored.entry import Entry, Fact
from deadreckon.schemas.stored.rows import ClusterRow

FINISHED = ("Succeeded", "Failed")
# Below every version that a rerun gives out, so that the end of a list deletes nothing.
LIST_VERSION = 1

_OUR_DOING = ("binding.", "vm.", "host.", "barrier.", "room.released")
_KINDS = {"pod": "Pod", "node": "Node"}


@dataclass(eq=False)
class RecordedPod:
    # The pod as it was first seen.
    first: Json
    # From its start to its own finish. None when it was deleted instead, or still ran at the end.
    runs_for: int | None = None
    # Where it really ran first.
    node: str = ""
    # For a room that a rerun made: what to call it, since its pod's name differs between reruns.
    alias: str = ""
    # It arrived while we only watched, so another scheduler placed it.
    shadowed: bool = False
    # UIDs of it whose end was our doing.
    ended_by_us: set[str] = field(default_factory=set)


@dataclass(eq=False)
class Match:
    # None when it outlasted the history.
    lasts: int | None = None


@dataclass(frozen=True, slots=True)
class WorkloadEvent:
    type: str
    data: Json
    recorded_pod: RecordedPod | None = None
    match: Match | None = None


@dataclass(frozen=True, slots=True)
class WorkloadEntry:
    time: int
    behind: bool
    live: bool
    events: list[WorkloadEvent]


class Recording:
    def __init__(self, entries: Iterable[Entry], commands: Iterable[Command]) -> None:
        self.moments: list[WorkloadEntry] = []
        self.recorded_pods: list[RecordedPod] = []
        self.nodes: set[str] = set()
        # By namespace, fleet and request.
        self.matches: dict[tuple[str, str, str], Match] = {}
        self._evicted: set[str] = set()
        self._removed_nodes: set[str] = set()
        self._created_rooms: set[tuple[str, str]] = set()
        self._deleted_rooms: set[tuple[str, str]] = set()
        self._allocations: defaultdict[tuple[str, str], deque[tuple[int, Match]]] = defaultdict(deque)
        for command in commands:
            if not command.shadow:
                self._note(command)
        # By kind, then by namespace and name.
        self._present: dict[str, dict[tuple[str, str], Json]] = {"pod": {}, "node": {}}
        self._deleted: set[str] = set()
        self._lists = Lists(ClusterRow(), self._is_first_time)
        self._lists_seen: set[str] = set()
        self._seen: dict[str, int] = {}
        self._recorded_by_uid: dict[str, RecordedPod] = {}
        self._started: dict[str, int] = {}
        self._unreplaced: defaultdict[str, deque[tuple[RecordedPod, str]]] = defaultdict(deque)
        self._playing: dict[tuple[str, str], tuple[int, Match]] = {}
        self._sequences: dict[tuple[str, str], int] = {}
        self._now = 0
        self._shadow = False
        for entry in entries:
            self._now = max(self._now, entry.time)
            self.moments.append(WorkloadEntry(self._now, entry.behind, entry.live, []))
            for fact in entry.events:
                self._read(fact)

    def _note(self, command: Command) -> None:
        data = command.data
        if command.type == "pod.evict":
            self._evicted.add(data["uid"])
        elif command.type == "node.remove":
            self._removed_nodes.add(data["uid"])
        elif command.type == "room.create":
            self._created_rooms.add((data["namespace"], data["room"]))
        elif command.type == "room.delete":
            self._deleted_rooms.add((data["namespace"], data["room"]))
        elif command.type == "room.allocate":
            request = data["namespace"], data["fleet"], data["request"]
            if request not in self.matches:
                self.matches[request] = Match()
                self._allocations[data["namespace"], data["room"]].append((command.time, self.matches[request]))

    def _keep(
        self, event_type: str, data: Json, recorded_pod: RecordedPod | None = None, match: Match | None = None
    ) -> None:
        self.moments[-1].events.append(WorkloadEvent(event_type, data, recorded_pod, match))

    def _read(self, fact: Fact) -> None:
        event_type, data = fact["type"], fact["data"]
        subject, _, change = event_type.partition(".")
        if subject in _KINDS:
            self._read_object(subject, data, change == "deleted")
        elif subject == "list" and data["kind"] in _KINDS.values():
            self._read_list_marker(data, change == "ended")
            self._keep(event_type, {**data, "resourceVersion": str(LIST_VERSION)})
        elif event_type == "room.reported":
            self._read_report(data)
        elif event_type == "mode.changed":
            self._shadow = data["mode"] == "shadow"
        elif event_type == "history.lost":
            self._shadow = data.get("mode") == "shadow"
            if "policy" in data:
                self._keep("policy.changed", data["policy"])
        elif not event_type.startswith(_OUR_DOING):
            self._keep(event_type, data)

    def _is_first_time(self, key: str) -> bool:
        is_new = key not in self._lists_seen
        self._lists_seen.add(key)
        return is_new

    def _read_list_marker(self, marker: Json, is_end: bool) -> None:
        subject = marker["kind"].lower()
        if not is_end:
            self._lists.start(marker)
        elif ended := self._lists.end(marker):
            for found in list(self._present[subject].values()):
                if ended.lacks(self._seen.get(found["uid"], 0), found["version"]):
                    self._read_object(subject, found, True)

    def _read_object(self, subject: str, found: Json, deleted: bool) -> None:
        uid, key = found["uid"], (found.get("namespace", ""), found["name"])
        self._seen[uid] = max(self._seen.get(uid, 0), self._lists.mark(_KINDS[subject], found.get("list")))
        found = untagged(found)
        known = self._present[subject].get(key)
        if deleted:
            if subject == "pod" and not uid.startswith(DERIVED_UID):
                self._deleted.add(uid)
            if not known or known["uid"] != uid:
                return
            del self._present[subject][key]
        elif uid in self._deleted or (known and found["version"] < known["version"]):
            return
        else:
            if known and known["uid"] != uid:
                self._read_object(subject, known, True)
                known = None
            self._present[subject][key] = found
        if subject == "pod":
            self._read_pod(found, known, deleted)
        else:
            self._read_node(found, deleted)

    def _read_node(self, node: Json, deleted: bool) -> None:
        self.nodes.add(node["name"])
        if not deleted:
            taints = [taint for taint in node["taints"] if taint[0] != names.DISRUPTED]
            ours = node["uid"] in self._removed_nodes or not node["drained"]
            self._keep("node.observed", {**node, "taints": taints, "drained": ""} if ours else node)
        elif node["uid"] not in self._removed_nodes:
            self._keep("node.deleted", node)

    def _read_pod(self, pod: Json, before: Json | None, deleted: bool) -> None:
        uid, key = pod["uid"], (pod["namespace"], pod["name"])
        ending = deleted or _ending(pod)
        if ending:
            self._end_match(key)
        if key in self._created_rooms or (before is None and pod["phase"] in FINISHED):
            return
        if before is None:
            self._recorded_by_uid[uid] = self._recorded_pod_for(pod)
        recorded_pod = self._recorded_by_uid.get(uid)
        if recorded_pod is None:
            return
        if "node" in pod:
            recorded_pod.node = recorded_pod.node or pod["node"]
            if before is None or before["phase"] == "Pending":
                self._started[uid] = self._now
        if ending and before and not _ending(before):
            if key in self._deleted_rooms:
                recorded_pod.ended_by_us.add(uid)
            elif uid in self._evicted and "owner" in pod:
                self._unreplaced[pod["owner"][2]].append((recorded_pod, uid))
            elif pod["phase"] in FINISHED and not pod.get("terminating") and uid in self._started:
                recorded_pod.runs_for = self._now - self._started[uid]
        if deleted:
            del self._recorded_by_uid[uid]
            self._started.pop(uid, None)
        self._keep("pod.deleted" if deleted else "pod.observed", pod, recorded_pod)

    def _recorded_pod_for(self, pod: Json) -> RecordedPod:
        if "owner" in pod and (unreplaced := self._unreplaced.get(pod["owner"][2])):
            recorded_pod, evicted = unreplaced.popleft()
            recorded_pod.ended_by_us.add(evicted)
            return recorded_pod
        self.recorded_pods.append(RecordedPod(pod, shadowed=self._shadow))
        return self.recorded_pods[-1]

    def _read_report(self, report: Json) -> None:
        room = report["namespace"], report["room"]
        if (sequence := report.get("sequence")) is not None:
            if sequence < self._sequences.get(room, sequence):
                return
            self._sequences[room] = sequence
        if report["status"] != "occupied":
            self._end_match(room)
        elif room not in self._playing:
            allocations, allocated = self._allocations[room], None
            while allocations and allocations[0][0] <= self._now:
                allocated = allocations.popleft()
            self._playing[room] = allocated or (self._now, Match())
            if not allocated:
                # Its players came by another way than our allocation, so they would have come anyway.
                self._keep("room.reported", report, match=self._playing[room][1])

    def _end_match(self, room: tuple[str, str]) -> None:
        if playing := self._playing.pop(room, None):
            playing[1].lasts = self._now - playing[0]


def _ending(pod: Json) -> bool:
    return pod["phase"] in FINISHED or "terminating" in pod
