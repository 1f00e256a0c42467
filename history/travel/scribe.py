"""Steps a playback, and writes each entry into a chronicle once its decisions are settled."""

from collections.abc import Iterator

from typing_extensions import override

from deadreckon.core.buying.market import Market
from deadreckon.core.buying.standing import launch_standing
from deadreckon.core.explain.agreement import is_anothers
from deadreckon.core.explain.answer import KINDS
from deadreckon.core.explain.decisions import Decision
from deadreckon.core.explain.launch_history import ORDERS, launch_in
from deadreckon.core.explain.owners import workloads_of
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.model import Model
from deadreckon.history.travel.chronicle import Block, Chronicle, Line, Remarks
from deadreckon.history.travel.playback import Playback
from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.schemas.commands import Command
from deadreckon.schemas.events import EVENTS
from deadreckon.schemas.heartbeats import HEARTBEATS
from deadreckon.schemas.stored.entry import Entry

_IDLE = {"clock.ticked", *HEARTBEATS}
# These bear only on what they name. An event of any other type is shown to every inquiry.
_PARTICULAR = {*_IDLE, "barrier.reached", "cel.checked"} | {
    kind for kind in EVENTS if EVENTS[kind].kind or kind.startswith(("binding.", "vm.", "room.", "fleet."))
}
_NO_REMARKS = Remarks([], [], {}, [], [])
_NAMING = {kind: kind.partition(".")[0] for kind in EVENTS if kind.endswith((".observed", ".declared", ".deleted"))}


class Scribe(Listener):
    def __init__(self, playback: Playback) -> None:
        self.playback, self.chronicle = playback, Chronicle()
        # Of the entries that the record has not yet passed: remarks, and the subjects that came or went.
        self._open: dict[int, tuple[Remarks, set[str]]] = {}
        self._landed: list[tuple[str, str, bool]] = []
        self._reserved: set[tuple[str, str, str]] = set()
        self._reserved_at_first = self._newly_reserved(playback.model)
        playback.recent.on_closed = self._write

    def step(self, entry: Entry) -> None:
        playback, placed = self.playback, []

        def tracer(pod: PodInfo, node: str | None, _: object) -> None:
            if node is not None:
                placed.append((pod.full_name, pod.uid, pod.scheduling is not None and pod.scheduling.target == node))

        def remark(entry: Entry, commands: list[Command]) -> None:
            model = playback.model
            plans, aliases = _plans(model, commands), _aliases(model, entry, commands)
            subjects = {*_subjects(entry), *(f"launch/{launch}" for launch in plans)}
            reserved, self._reserved_at_first = self._reserved_at_first + self._newly_reserved(model), []
            self._open[entry.offset] = Remarks(placed, self._landed, plans, reserved, aliases), subjects

        playback.model.parts.scheduler.tracer, self._landed = tracer, []
        if not playback.model.parts.concerns.onlookers:
            playback.model.parts.concerns.set_onlookers(self)
        playback.step(entry, remark)
        playback.model.parts.scheduler.tracer = None
        self.chronicle.halted = self.chronicle.halted or playback.halted

    @override
    def pod_landing(self, pod: PodInfo, node: str) -> None:
        self._landed.append((pod.full_name, pod.uid, is_anothers(self.playback.model.parts.context, pod, None)))

    def _newly_reserved(self, model: Model) -> list[tuple[str, str]]:
        spaces = model.concern(Market).reservations.spaces
        before = self._reserved
        self._reserved = {
            (each.name, each.launch, uid) for uid, each in spaces.items() if each.pod and not each.pod.node
        }
        return [(name, launch) for name, launch, _ in self._reserved - before]

    def _write(self, entry: Entry, decisions: list[Decision]) -> None:
        remarks, subjects = self._open.pop(entry.offset, (_NO_REMARKS, set()))
        if line := _line(entry, decisions, remarks):
            self.chronicle.add(line, subjects)

    def blocks(self) -> list[Block]:
        """The chronicle's, and one of the entries that are still open, as they stand."""
        last = Block()
        for entry, decisions in self.playback.recent.provisional():
            remarks, subjects = self._open.get(entry.offset, (_NO_REMARKS, set()))
            if line := _line(entry, decisions, remarks):
                last.add(line, subjects)
        return [*self.chronicle.blocks(), *([last] if last.size else [])]


def _line(entry: Entry, decisions: list[Decision], remarks: Remarks) -> Line | None:
    if not (decisions or any(remarks)) and all(event["type"] in _IDLE for event in entry.events):
        return None
    is_general = (
        remarks.aliases is None
        or any(each.is_disputed or "launch" in each.command.data for each in decisions)
        or any(
            event["type"] not in _PARTICULAR
            or (event["type"][:5] == "node." and launch_in(event["type"], event["data"]))
            for event in entry.events
        )
    )
    return Line.of(entry, decisions, remarks, is_general)


def _plans(model: Model, commands: list[Command]) -> Json:
    purchases = model.concern(Market).purchases.rows
    ordered = (command.data["launch"] for command in commands if command.type in ORDERS)
    return {each: launch_standing(model.state, each, purchases[each]) if each in purchases else {} for each in ordered}


def _aliases(model: Model, entry: Entry, commands: list[Command]) -> list[str] | None:
    named = [event["data"].get("uid") for event in entry.events if not EVENTS[event["type"]].kind]
    named += [each.data.get("uid" if each.type.startswith(("pod.", "vm.")) else "podUid") for each in commands]
    if uids := {uid for uid in named if uid}:
        uids -= {event["data"]["uid"] for event in entry.events if event["type"] in ("pod.observed", "pod.deleted")}
    if not all(uid in model.state.pods for uid in uids):
        return None
    pods = [model.state.pods[uid] for uid in uids]
    return list({pod.fact["name"] for pod in pods} | {pod.profile.owner[1] for pod in pods if pod.profile.owner})


def _subjects(entry: Entry) -> Iterator[str]:
    owners = set()
    for event in entry.events:
        kind, data = _NAMING.get(event["type"]), event["data"]
        if kind not in KINDS or "name" not in data:
            continue
        name = f"{data['namespace']}/{data['name']}" if data.get("namespace") else data["name"]
        yield f"{kind}/{name}"
        if kind == "pod" and names.FLEET in data.get("labels", ()):
            yield f"room/{name}"
        if kind == "pod" and (owner := data.get("owner")) and owner[2] not in owners:
            owners.add(owner[2])
            yield from map(str, workloads_of(data))
