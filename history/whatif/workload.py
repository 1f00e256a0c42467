"""A history with our own doing taken out, which leaves the workload: what arrived, when, and for how long.

Gone are our binds, cordons, evictions, rooms and bought nodes, and what followed from them. A pod that we evicted and
the one that replaced it count as one. `Presence` resolves repeats, stale observations and relists, so that a rerun can
number the objects' versions afresh.
"""

import contextlib
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Literal, NamedTuple

from deadreckon.core.buying.market import Market
from deadreckon.core.model import Model
from deadreckon.history.whatif.presence import KIND_OF_WORD, ObjectChange, Presence
from deadreckon.history.whatif.recorded_claims import RecordedClaims
from deadreckon.schemas import names
from deadreckon.schemas.base import BadInput, Json, quoted
from deadreckon.schemas.commands import Command, PodEvict
from deadreckon.schemas.concerns.consolidation import NodeRemove
from deadreckon.schemas.fleet_commands import RoomAllocate, RoomAnswer, RoomCreate, RoomDelete
from deadreckon.schemas.kinds.registry import KINDS
from deadreckon.schemas.pools.commands import NodeCreate
from deadreckon.schemas.stored.entry import Entry, Fact

FINISHED = ("Succeeded", "Failed")
# Below every version that a rerun gives out, so that the end of a list deletes nothing.
LIST_VERSION = 1

_CONTENTS = ("counters", "lists", "labels", "annotations")
_OUR_DOING = (
    *("binding.", "vm.", "host.", "barrier.", "actuator.", "launcher.", "machines."),
    *("room.released", "room.asked", "room.refused"),
)
# Commands whose effects are in the history, and must be taken out of it.
_DISRUPTIONS = {each.TYPE for each in (PodEvict, NodeCreate, NodeRemove, RoomCreate, RoomDelete, RoomAllocate)}


@dataclass(eq=False)
class RecordedPod:
    # The pod as it was first seen.
    first: Json
    # From its start to its own finish. None when it was deleted instead, or still ran at the end.
    runs_for: int | None = None
    succeeds: bool = False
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
    # Each change of what its server reported that it holds, by the time since its start.
    contents: list[tuple[int, Json]] = field(default_factory=list)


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


class Rental(NamedTuple):
    """A machine really began or ceased to cost money, or a pool stated its prices."""

    time: int
    change: Literal["began", "ceased", "declared"]
    # A launch id, or else a node's name.
    key: str
    # The machine's labels, or the pool's declaration.
    data: Json


def machine_key(node: Json) -> str:
    """The same from its launch on."""
    return str(node["labels"].get(names.LAUNCH, node["name"]))


def missing_node(name: str, known: Iterable[str]) -> str:
    similar = get_close_matches(name[:253], sorted(known), n=1)
    return f"the source has no node {quoted(name)}" + (f"; did you mean {quoted(similar[0])}?" if similar else "")


def request_of(answer: RoomAnswer) -> tuple[str, str, str]:
    """Its namespace, the fleet that was asked, and its key."""
    asked = answer.requested_fleet if isinstance(answer, RoomAllocate) else None
    return answer.namespace, asked or answer.fleet, answer.request


class Recording:
    def __init__(
        self,
        model: Model,
        opening: Iterable[Entry],
        entries: Iterable[Entry],
        commands: Iterable[Command],
        notes: Sequence[str] = (),
    ) -> None:
        """`model` is as it was before `entries`, and is used up. `opening` tells what it holds, as events."""
        self.notes = notes
        # It has a pod, or a whole list of pods that shows there to be none.
        self.shows_pods = False
        self.moments: list[WorkloadEntry] = []
        self.recorded_pods: list[RecordedPod] = []
        # The last state of each node that was ever seen.
        self.nodes: dict[str, Json] = {}
        # Of those, the ones that our pools bought within the history. A rerun buys its own.
        self.bought: set[str] = set()
        self.pools: set[str] = set()
        self.rentals: list[Rental] = []
        self.shows_daemon_sets = False
        self.claims = RecordedClaims()
        underway = model.concern(Market).purchases.rows
        self._launches = {launch for launch, purchase in underway.items() if not purchase.node}
        self._creates: dict[str, NodeCreate] = {}
        # By namespace, fleet and request.
        self.matches: dict[tuple[str, str, str], Match] = {}
        # By namespace and fleet, then by room: what it held when it was first ready.
        self.idle_contents: defaultdict[tuple[str, str], dict[str, Json]] = defaultdict(dict)
        self._evicted: set[str] = set()
        self._removed_nodes: set[str] = set()
        self._created_rooms: set[tuple[str, str]] = set()
        self._deleted_rooms: set[tuple[str, str]] = set()
        self._allocations: defaultdict[tuple[str, str], deque[tuple[int, Match]]] = defaultdict(deque)
        for command in commands:
            # The actuator drops a malformed command, so it had no effect to take out.
            if not command.shadow and command.type in _DISRUPTIONS:
                with contextlib.suppress(BadInput):
                    self._note(command)
        self._presence = Presence(model)
        self._recorded_by_uid: dict[str, RecordedPod] = {}
        self._started: dict[str, int] = {}
        self._unreplaced: defaultdict[str, deque[tuple[RecordedPod, str]]] = defaultdict(deque)
        self._playing: dict[tuple[str, str], tuple[int, Match]] = {}
        self._sequences: dict[tuple[str, str], int] = {}
        self._now = 0
        self._shadow = False
        for entry in opening:
            self._read_entry(entry, entry.events)
        for entry in entries:
            self._read_entry(entry, self._presence.admitted(entry))
        self.last_policy = model.policy

    def _read_entry(self, entry: Entry, facts: Iterable[Fact]) -> None:
        self._now = max(self._now, entry.time)
        self.moments.append(WorkloadEntry(self._now, entry.behind, entry.live, []))
        for fact in facts:
            self._read(fact)

    def _note(self, command: Command) -> None:
        match order := command.payload():
            case PodEvict():
                self._evicted.add(order.uid)
            case NodeCreate():
                self._launches.add(order.launch)
                self._creates[order.launch] = order
            case NodeRemove():
                self._removed_nodes.add(order.uid)
            case RoomCreate():
                self._created_rooms.add((order.namespace, order.room))
            case RoomDelete():
                self._deleted_rooms.add((order.namespace, order.room))
            case RoomAllocate() if not order.backfill and (request := request_of(order)) not in self.matches:
                self.matches[request] = Match()
                self._allocations[order.namespace, order.room].append((command.time, self.matches[request]))

    def _keep(
        self, event_type: str, data: Json, recorded_pod: RecordedPod | None = None, match: Match | None = None
    ) -> None:
        self.moments[-1].events.append(WorkloadEvent(event_type, data, recorded_pod, match))

    def _read(self, fact: Fact) -> None:
        event_type, data = fact["type"], fact["data"]
        self.shows_pods |= event_type == "pod.observed" or (event_type == "list.ended" and data["kind"] == "Pod")
        for change in self._presence.changes(fact):
            if change.kind == "Pod":
                self._read_pod(change.after, change.before, change.deleted)
            elif change.kind == "Node":
                self._read_node(change.after, change.deleted)
            else:
                self._read_object(change)
        self._read_of_buying(event_type, data)
        if event_type.startswith("list.") and data["kind"].partition(".")[0] in KIND_OF_WORD.values():
            self._keep(event_type, {**data, "resourceVersion": str(LIST_VERSION)})
        elif event_type == "room.reported":
            self._read_report(data)
        elif event_type == "mode.changed":
            self._shadow = data["mode"] == "shadow"
        elif event_type == "history.lost":
            self._shadow = data.get("mode") == "shadow"
            self._sequences.clear()
            self._keep("policy.changed", data.get("policy", {}))
            self._keep("acting.paused" if data.get("paused") else "acting.resumed", {})
        elif event_type.partition(".")[0] not in KIND_OF_WORD and not event_type.startswith(_OUR_DOING):
            self._keep(event_type, data)

    def _read_of_buying(self, event_type: str, data: Json) -> None:
        if event_type == "pool.declared":
            self.pools.add(data["name"])
            self.rentals.append(Rental(self._now, "declared", data["name"], data))
        elif event_type == "node.created" and (create := self._creates.pop(data["launch"], None)):
            self.rentals.append(Rental(self._now, "began", create.launch, create.labels))
        elif event_type == "node.failed":
            self._creates.pop(data["launch"], None)
            self.rentals.append(Rental(self._now, "ceased", data["launch"], {}))
        elif event_type == "node.interrupted" and data.get("launch") not in self._launches:
            if data.get("node") not in self.bought:
                self._keep(event_type, data)
        elif event_type == "daemonset.observed":
            self.shows_daemon_sets = True

    def _read_object(self, change: ObjectChange) -> None:
        kind, _, fact, deleted = change
        node = self.nodes.get(
            fact["name"] if kind == "CSINode" else fact.get("node", "") if kind == "ResourceSlice" else ""
        )
        if not deleted:
            self.claims.read(kind, fact, self._now)
        # A node that we removed stays, and so does what its drivers published.
        if not (deleted and node and node["uid"] in self._removed_nodes):
            self._keep(f"{KINDS[kind].word}.{'deleted' if deleted else 'observed'}", fact)

    def _read_node(self, node: Json, deleted: bool) -> None:
        self.nodes[node["name"]] = node
        self._creates.pop(machine_key(node), None)
        self.rentals.append(Rental(self._now, "ceased" if deleted else "began", machine_key(node), node["labels"]))
        if node["labels"].get(names.LAUNCH) in self._launches:
            self.bought.add(node["name"])
        elif not deleted:
            # Volumes were attached for the pods that really ran there. In a rerun they follow their pods at once.
            # A fence was our doing.
            node = {key: value for key, value in node.items() if key not in ("attached", "fence")}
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
        if deleted:
            # Another pod of this name numbers its reports afresh.
            self._sequences.pop(key, None)
        self.claims.read_pod(pod)
        if before is None and pod["phase"] == "Succeeded" and "gang" in pod["shape"]:
            # It still counts towards its gang's minimum.
            self._keep("pod.observed", pod)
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
                recorded_pod.succeeds = pod["phase"] == "Succeeded"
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
        contents = {part: report[part] for part in _CONTENTS if part in report}
        if report["status"] != "occupied":
            self._end_match(room)
            if report["status"] == "ready" and contents:
                self.idle_contents[report["namespace"], report["fleet"]].setdefault(report["room"], contents)
            return
        if room not in self._playing:
            allocations, allocated = self._allocations[room], None
            while allocations and allocations[0][0] <= self._now:
                allocated = allocations.popleft()
            self._playing[room] = allocated or (self._now, Match())
            if not allocated:
                # Its players came by another way than our allocation, so they would have come anyway.
                self._keep("room.reported", report, match=self._playing[room][1])
        began, match = self._playing[room]
        if contents and not (match.contents and match.contents[-1][1] == contents):
            match.contents.append((self._now - began, contents))

    def _end_match(self, room: tuple[str, str]) -> None:
        if playing := self._playing.pop(room, None):
            playing[1].lasts = self._now - playing[0]


def _ending(pod: Json) -> bool:
    return pod["phase"] in FINISHED or "terminating" in pod
