"""The events and commands that bear on one subject, picked out of entries as they pass."""

from collections import deque
from collections.abc import Callable, Sequence
from itertools import chain

from deadreckon.core.explain.answer import WORKLOAD_KINDS, Answer, Subject
from deadreckon.core.explain.decisions import Decision
from deadreckon.core.explain.launch_history import ANSWERS, LaunchHistory, PastLaunch, launch_in
from deadreckon.core.explain.node_history import NodeHistory
from deadreckon.core.explain.owners import workloads_of
from deadreckon.core.explain.pod_lives import PodLives
from deadreckon.core.explain.trail_items import command_item, event_item, item_row
from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.schemas.commands import Command
from deadreckon.schemas.heartbeats import HEARTBEATS
from deadreckon.schemas.stored.entry import Entry

_KEPT = 200
_SHOWN = 14
_BEGINNING = 4
# Of an entry that led to a command and did not mention the subject.
_CAUSES = 3
_POD_EVENTS = ("pod.observed", "pod.deleted")
_NO_CAUSE = {"clock.ticked", *HEARTBEATS}
_SETTINGS = {
    "logic.raised": "logic",
    "policy.changed": "policy",
    "mode.changed": "mode",
    "acting.paused": "pause",
    "acting.resumed": "pause",
    "history.lost": "loss",
}


class Evidence:
    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        # The offset of the last entry noted.
        self.offset = -1
        # The newest observation of the subject itself; for a room, of its pod.
        self.last_seen: Json | None = None
        self.known = False
        # The first entry, about whatever subject, for which the replay and the record disagree.
        self.disputed_from: int | None = None
        # Whether they disagree on a command for this subject.
        self.is_disputed = False
        self._binds = deque[Decision](maxlen=_KEPT)
        self._trail = deque[Json](maxlen=_KEPT)
        self._observation: Json | None = None
        self._settings: dict[str, Json] = {}
        # Verdicts and open lists may come before the subject does. For a pod, only its own are shown.
        self._verdicts = deque[tuple[Json, Json]](maxlen=4096)
        self._lists: dict[str, Json] = {}
        # A launch comes before its node, so all are followed. Those in `own_launches` are shown.
        self.launches = LaunchHistory()
        self.own_launches: dict[str, None] = {subject.name: None} if subject.kind == "launch" else {}
        # Of the subject's pods: itself, a room's, or a workload's. For a node, those that we evict.
        self.lives = PodLives()
        self.node = NodeHistory(subject.name)
        self._is_workload = subject.kind in WORKLOAD_KINDS
        self.on_noted: Callable[[Entry], None] = lambda _: None

    def note(self, entry: Entry, decisions: Sequence[Decision]) -> None:
        self.offset = entry.offset
        if self.disputed_from is None and any(decision.is_disputed for decision in decisions):
            self.disputed_from = entry.offset
        mentioned = False
        for position, event in enumerate(entry.events):
            kind, data = event["type"], event["data"]
            if kind in HEARTBEATS:
                continue
            if past := self.launches.note_event(entry.time, kind, data):
                _follow(past, event_item(entry, position, event))
            if self._subject.kind == "node":
                self.node.note_event(entry.time, kind, data)
            if self._is_about(kind, data):
                mentioned = self.known = True
                if kind in _POD_EVENTS and (
                    self._is_workload or data is self.last_seen or data["uid"] in self.lives.evictions
                ):
                    self.lives.note_pod(entry.time, kind, data)
                elif kind == "binding.succeeded":
                    self.lives.note_accepted_bind(entry.time, data["uid"])
                self._add(event_item(entry, position, event), is_itself=data is self.last_seen)
            elif kind in _SETTINGS:
                self._settings[_SETTINGS[kind]] = event_item(entry, position, event)
            elif kind == "machines.listed" and self._subject == ("pool", "", data["pool"]):
                self._settings["machines"] = event_item(entry, position, event)
            elif kind == "check.reported" and data["namespace"] == self._subject.namespace:
                self._verdicts.append((data, event_item(entry, position, event)))
            elif kind == "list.started":
                self._lists[data["kind"]] = event_item(entry, position, event)
            elif kind == "list.ended":
                self._lists.pop(data["kind"], None)
        ours, namespace = {}, self._subject.namespace
        for position, decision in enumerate(decisions, len(entry.events)):
            if past := self.launches.note_decision(decision):
                _follow(past, command_item(decision, position))
            if self._is_for(decision.command) and not _repeats_a_ping(decision):
                ours[position] = decision
            if position in ours or (self._is_workload and decision.command.data.get("namespace") == namespace):
                self.lives.note_decision(decision)
        if ours and not mentioned:
            self._add_causes(entry, [decision.command for decision in ours.values()])
        for position, decision in ours.items():
            self.known = True
            self.is_disputed |= decision.is_disputed
            self._add(command_item(decision, position))
            if self._subject.kind == "node":
                self.node.note_decision(decision)
            elif decision.command.type == "pod.bind":
                self._binds.append(decision)
        self.on_noted(entry)

    def bind_of(self, uid: str, node: str = "") -> Decision | None:
        """The last that was sent for the subject, best one to `node`; failing that, the last that the replay made."""
        binds = [bind for bind in reversed(self._binds) if bind.command.data["uid"] == uid]
        ranked = (
            (bind for bind in binds if bind.was_sent and bind.command.data["node"] == node),
            (bind for bind in binds if bind.provenance != "never-sent"),
            binds,
        )
        return next(chain(*ranked), None)

    def _add(self, item: Json, is_itself: bool = False) -> None:
        """Heartbeats, pings and repeats would crowd out the rest, so they are only counted."""
        before = self._observation if is_itself else self._trail[-1] if self._trail else None
        if _counts_as_repeat(item, before):
            return
        self._trail.append(item)
        if is_itself:
            self._observation = item

    def _add_causes(self, entry: Entry, commands: list[Command]) -> None:
        nodes = {command.data["node"] for command in commands if "node" in command.data}
        if all(command.time < entry.time for command in commands):
            # A deadline on the way to this entry was the cause.
            return
        events = [(position, event) for position, event in enumerate(entry.events) if event["type"] not in _NO_CAUSE]
        near = [pair for pair in events if nodes & {pair[1]["data"].get("node"), pair[1]["data"].get("name")}]
        for position, event in near[-_CAUSES:] or (events if len(events) <= _CAUSES else ()):
            item = event_item(entry, position, event)
            if event["type"].startswith("vm.") and self._subject.kind == "pod":
                # These name no pod, so they would read as the subject's own.
                item["summary"] = f"(of another pod) {item['summary']}".rstrip()
            self._add(item)

    def _is_about(self, kind: str, data: Json) -> bool:
        subject, seen = self._subject, self.last_seen
        if self._is_workload:
            return subject in workloads_of(data) if kind in _POD_EVENTS else data.get("uid") in self.lives
        if subject.kind == "request":
            return kind == "room.requested" and (data["namespace"], data["request"]) == subject[1:]
        if subject.kind == "launch":
            return launch_in(kind, data) == subject.name
        if subject.kind == "pool" and kind in ANSWERS:
            past = self.launches.get(launch_in(kind, data))
            return past is not None and past.order.get("pool") == subject.name
        itself = "pod" if subject.kind == "room" else subject.kind
        if data.get("name") == subject.name and kind.startswith(f"{itself}."):
            if launch := launch_in(kind, data):
                self.own_launches = {launch: None}
            if data.get("namespace", "") != subject.namespace:
                return False
            if seen and itself == "pod" and seen["uid"] != data["uid"]:
                if kind == "pod.deleted" or 0 < data["version"] <= seen["version"]:
                    return False
                # Another pod has taken the name.
                self._trail.clear()
                self.own_launches.clear()
                self._observation = None
            self.last_seen = data
            return True
        if subject.kind == "node":
            return data.get("node") == subject.name
        if subject.kind == "fleet":
            fleet = data.get("fleet") or (kind == "pod.deleted" and data.get("labels", {}).get(names.FLEET))
            return fleet == subject.name and data["namespace"] == subject.namespace and data.get("status") != "ready"
        if subject.kind == "pool":
            return False
        if "room" in data:
            return (data["namespace"], data["room"]) == subject[1:]
        return seen is not None and data.get("uid") == seen["uid"]

    def _is_for(self, command: Command) -> bool:
        subject, data = self._subject, command.data
        if self._is_workload:
            is_warned = (data.get("kind", "").lower(), data.get("namespace"), data.get("name")) == subject
            return is_warned or data.get("uid") in self.lives or data.get("podUid") in self.lives
        if subject.kind == "request":
            return (data.get("namespace"), data.get("request")) == subject[1:]
        if subject.kind == "launch":
            return data.get("launch") == subject.name
        if subject.kind == "pool":
            # These two come all the time, and say nothing that the answer does not.
            is_routine = command.type in ("machines.list", "pool.status")
            return not is_routine and subject.name in (
                data.get("pool"),
                data.get("kind") == "NodePool" and data["name"],
            )
        if command.type == "room.status" and subject.kind != "room":
            return False
        if subject.kind == "node":
            return subject.name in (data.get("node"), data.get("kind") == "Node" and data["name"])
        if data.get("namespace") != subject.namespace:
            return data.get("preemptor") == subject.full_name
        if subject.kind == "fleet":
            fleets = data.get("fleet"), data.get("requestedFleet")
            return subject.name in fleets and not command.type.endswith("shield")
        return subject.name in (data.get("name"), data.get("room")) or data.get("preemptor") == subject.full_name

    def tell(self, answer: Answer) -> None:
        checks = (self.last_seen or {}).get("checks")
        verdicts = [item for data, item in self._verdicts if checks and _is_verdict_on(data, checks)]
        context = [*self._settings.values(), *self._lists.values(), *verdicts[-_SHOWN:]]
        if self._subject.kind != "launch":
            context += [item for each in self.own_launches for item in self.launches.get(each, PastLaunch()).trail]
        items = sorted({(item["offset"], item["order"]): item for item in (*context, *self._trail)}.items())
        trail = [{key: value for key, value in item.items() if key != "order"} for _, item in items]
        answer.facts["events"] = [item for item in trail if "id" not in item]
        answer.facts["commands"] = [item for item in trail if "id" in item]
        answer.facts["disputedFrom"] = self.disputed_from
        if self.disputed_from is not None:
            answer.facts["notes"].append(
                f"From offset {self.disputed_from} on, a replay decides otherwise than was recorded, so the model that "
                "is described here may not be the one that decided. `deadreckon verify` shows the differences."
            )
        if any(item["provenance"] == "recomputed" for item in answer.facts["commands"]):
            answer.facts["notes"].append(
                "Commands marked ~ are recomputed: the source does not show that they were sent."
            )
        if trail:
            shown = _digest(trail)
            note = f"{len(shown)} of {len(trail)}; `why --json` has the others." if len(shown) < len(trail) else ""
            section = answer.add("Events, and our commands (>)", note)
            section.table(["Offset", "Time", "What", "Source"], map(item_row, shown), len(shown))


def _counts_as_repeat(item: Json, before: Json | None) -> bool:
    if before and all(before.get(key) == item.get(key) for key in ("type", "summary", "provenance")):
        before["repeats"] = before.get("repeats", 0) + 1
        return True
    return False


def _follow(past: PastLaunch, item: Json) -> None:
    if len(past.trail) < _SHOWN and not any(_counts_as_repeat(item, before) for before in past.trail):
        past.trail.append(item)


def _digest(trail: list[Json]) -> list[Json]:
    """How it began and how it stands, without messages that a later one replaced."""
    if len(trail) <= _SHOWN:
        return trail
    replaced = [item for item in trail if item["type"].endswith(("pod.unschedulable", "fleet.status", "room.status"))][
        :-1
    ]
    rest = [item for item in trail if item not in replaced]
    return rest[:_BEGINNING] + rest[_BEGINNING:][_BEGINNING - _SHOWN :]


def _repeats_a_ping(decision: Decision) -> bool:
    """One of these after each ping would keep the pings from being counted as repeats."""
    return decision.command.data.get("call") == "resync" and not decision.is_disputed


def _is_verdict_on(data: Json, checks: Json) -> bool:
    """In the pod's spelling, or in Keptn's."""
    workload, version = checks["workload"], checks["version"]
    spellings = [(workload, version), *([(workload.lower().replace("_", "-"), version.lower())] * ("keptn" in checks))]
    return (data["workload"], data["version"]) in spellings and data["check"] in checks["names"]
