"""The sequencer of one partition: it fixes the order and the time of events by appending them to the journal.

One task calls it, so one append is in flight. It hands each entry straight to the partition's decider, and so never
reads deadlines from a model that has yet to see an entry of ours.
"""

import asyncio
import logging
from dataclasses import dataclass, field
from typing import Any

import orjson

from deadreckon.agents.decider.decider import Decider
from deadreckon.agents.decider.fold import HISTORY_LOST
from deadreckon.agents.sequencer.forwarding import LOST, Forwarder, forwarded_topic, origin_of, refuse
from deadreckon.agents.sequencer.inputs import Inputs, Round
from deadreckon.agents.sequencer.pacing import Pacer
from deadreckon.core.concerns.devices.concern import Devices
from deadreckon.core.placement.devices.cel.selector import has_cel
from deadreckon.schemas.base import SECOND, BadInput, validate
from deadreckon.schemas.concerns.devices import CEL_CHECKED
from deadreckon.schemas.heartbeats import HEARTBEATS
from deadreckon.schemas.intake import as_of, can_wait_for_raise
from deadreckon.schemas.policy import Policy
from deadreckon.schemas.stored.entry import Entry, Fact
from deadreckon.schemas.stored.versions import LOGIC, logic_numbered
from deadreckon.streams.dead_letters import DeadLetter
from deadreckon.streams.limits import MAX_MESSAGE_BYTES
from deadreckon.streams.log import Message, Record, Refused
from deadreckon.streams.plugins import check_plugins
from deadreckon.streams.records import to_journal

logger = logging.getLogger(__name__)

LOGIC_RAISED = "logic.raised"
_LONGEST_REASON = 1024


class JournalClock:
    """The wall clock, but never backwards. While ahead it runs at half speed, so that timers still fire."""

    def __init__(self, now: int) -> None:
        self._wall = self._time = now

    def read(self, now: int, at_least: int) -> int:
        self._time = max(now, at_least, self._time + max(0, now - self._wall) // 2)
        self._wall = now
        return self._time


@dataclass
class _DraftEntry:
    cluster: str
    logic: int
    facts: list[Any] = field(default_factory=list)
    size: int = 0
    # It starts with a `history.lost` that counts only at the offset where we expect it.
    fenced: bool = False
    resets: bool = False


class Sequencer:
    def __init__(self, decider: Decider, inputs: Inputs, forwarder: Forwarder) -> None:
        self._decider, self._inputs, self._forwarder = decider, inputs, forwarder
        self._context, self._clusters = decider.context, decider.fold.clusters
        self._clock = JournalClock(self._context.now())
        self._pacer = Pacer(self._context.tuning)
        # Clusters whose next entry is `behind`, because we were away at some point since their last.
        self._behind: set[str] = set()
        self._absences = -1
        self._drafts: list[_DraftEntry] = []
        self._open: dict[str, _DraftEntry] = {}
        self._letters: list[DeadLetter] = []
        # The largest event of this round, and the least that the broker has refused.
        self._largest = 0
        self._too_large = MAX_MESSAGE_BYTES

    async def start(self) -> None:
        seen: dict[str, int] = {}
        for topic in self._context.layout.inputs:
            for model in (cluster.model for cluster in self._clusters.values() if cluster.model):
                for (source, partition), (offset, _) in model.sources.items():
                    if source in (topic, forwarded_topic(topic)):
                        ours = partition == self._context.partition
                        seen[topic] = max(seen.get(topic, -1), offset if ours else -1)
        first = await self._inputs.open(seen)
        await self.sequence(first)
        # From here on, a missing offset can only mean that it was lost.
        await self._inputs.confirm()

    def _time(self) -> int:
        # A reset restarts the revision from the time, and the last revision may have counted a little beyond its own.
        times = (each.model.time if each.model else each.saved.time + SECOND for each in self._clusters.values())
        return self._clock.read(self._context.now(), max(times, default=0))

    def _deadlines(self) -> dict[str, int]:
        deadlines = {}
        for name, cluster in self._clusters.items():
            try:
                if cluster.saved.lost:
                    deadlines[name] = 0
                elif cluster.model and (deadline := cluster.model.next_deadline()) is not None:
                    deadlines[name] = deadline
            except Exception as error:
                cluster.halt("its next deadline could not be found", error)
        return deadlines

    def seconds_to_deadline(self) -> float | None:
        deadlines = self._deadlines()
        if not deadlines:
            return None
        return max(0, max(min(deadlines.values()), self._pacer.rests_until) - self._time()) / SECOND

    async def sequence(self, taken: Round) -> None:
        """Journal and decide these inputs, which may be none, and whatever is due."""
        context, fold = self._context, self._decider.fold
        for topic, reason in taken.losses.items():
            logger.error("input is lost: %s", reason)
            await self._forwarder.announce_loss(topic, context.partition, reason)
        for name, cluster in self._clusters.items():
            if reason := cluster.saved.lost or "; ".join(taken.losses.values()):
                # Another sequencer may reset a lost cluster first, and ours must not wipe what that one has built.
                self._reset(name, reason).fenced = not taken.losses
        for count, record in enumerate(taken.records):
            if count:
                await asyncio.sleep(0)
            await self._admit(record)
        letters, self._letters = self._letters, []
        await refuse(context, letters)

        time = self._time()
        for name, deadline in self._deadlines().items():
            if deadline <= time and name not in self._open:
                self._draft(name)
        messages = self._entries(time)
        expected = fold.position
        largest, self._largest = self._largest, 0
        try:
            offsets = await context.log.append(context.journal, context.partition, messages) if messages else []
        except Refused:
            if largest <= context.tuning.entry_bytes:
                raise
            # Once more, with that event as a dead letter. Whatever was appended already is dropped as a repeat.
            self._too_large, self._absences = largest, -1
            await self.sequence(taken)
            return
        self._inputs.advance(taken)
        context.counters.entries += len(messages)
        if offsets and offsets[0] < expected:
            fold.lose_everything(f"the journal restarted at offset {offsets[0]}, after {expected}", offsets[-1] + 1)
        await self._decider.decide(
            [Record(context.journal, context.partition, at, *each) for at, each in zip(offsets, messages, strict=True)]
        )
        self._pacer.round_ended(self._time())
        if messages and taken.arrived is not None:
            context.counters.on_decided(max(0, context.now() - taken.arrived) / SECOND)

    def _entries(self, time: int) -> list[Message]:
        inputs = self._inputs
        away = inputs.absent or inputs.lagging
        if away or inputs.absences != self._absences:
            self._absences = inputs.absences
            self._behind.update(self._clusters)
        messages = self._standstills(time)
        for draft in self._drafts:
            behind = away or draft.cluster in self._behind
            if draft.fenced:
                draft.facts[0]["data"]["offset"] = self._decider.fold.position + len(messages)
            if self._must_tell_of_cel(draft):
                draft.facts.append({"type": CEL_CHECKED, "data": {"installed": has_cel()}})
            entry = Entry(draft.cluster, -1, time, draft.facts, behind, live=True, logic=draft.logic)
            messages.append(Message(draft.cluster.encode(), stored := entry.encode()))
            if not draft.resets:
                self._decider.fold.drafted[stored] = entry
        self._behind.difference_update(self._open)
        self._drafts, self._open = [], {}
        return messages

    def _standstills(self, time: int) -> list[Message]:
        clusters = (self._clusters.get(name) for name in self._open if name not in self._behind)
        entries = (self._pacer.standstill(each.model, time) for each in clusters if each and each.model)
        return [Message(entry.cluster.encode(), entry.encode()) for entry in entries if entry]

    def _must_tell_of_cel(self, draft: _DraftEntry) -> bool:
        """The model must not ask what is installed, or a replay could differ. A new one takes it that CEL is."""
        if not logic_numbered(draft.logic).allocates_devices:
            return False
        model = cluster.model if (cluster := self._clusters.get(draft.cluster)) and not draft.resets else None
        return has_cel() == (model is not None and model.concern(Devices).settings.lacks_cel)

    async def _admit(self, record: Record) -> None:
        context = self._context
        origin = origin_of(record)
        if origin and (reason := dict(record.headers).get(LOST)):
            for name, cluster in self._clusters.items():
                if cluster.model and origin[:2] in cluster.model.sources:
                    self._reset(name, reason.decode(errors="replace"))
            return
        source = origin or (record.topic, record.partition, record.offset)
        scattered = not origin and not record.key and context.layout.partitions > 1
        homes: dict[str, int] = {}
        if not origin:
            record = context.reader.keys.keyed(record, is_extra=False)
        results = context.reader.read(record)
        # A forwarded record's own faults were reported where it came from.
        refused = not origin and any(isinstance(event, BadInput) for event in results)
        for position, event in enumerate(map(to_journal, results)):
            if event is None:
                continue
            if event.cluster not in homes:
                homes[event.cluster] = context.layout.partition_of(event.cluster)
            if homes[event.cluster] == context.partition and not scattered:
                event.fact["source"] = (*source, position)
                try:
                    self._add(event.cluster, event.fact)
                except BadInput as error:
                    results[position], refused = error, True
        if refused and (letter := DeadLetter.of(record, results)):
            self._letters.append(letter)
        targets = sorted({home for home in homes.values() if scattered or home != context.partition})
        if targets and not origin:
            await self._forwarder.submit(record, targets, scattered=scattered)

    def _add(self, cluster: str, fact: Fact) -> None:
        tuning = self._context.tuning
        if fact["type"] in HEARTBEATS and not self._heeds_heartbeats(cluster):
            return
        if (in_force := self._logic_of(cluster)) < LOGIC:
            if can_wait_for_raise(in_force, fact):
                return
            fact = as_of(in_force, fact)
        if fact["type"] == CEL_CHECKED:
            raise BadInput("type", f"{CEL_CHECKED} is a worker's own note, and cannot be sent")
        if fact["type"] == "policy.changed":
            # Once journalled, a plug-in that we lack would halt the cluster. Refused, the old policy stays in force.
            check_plugins(validate(Policy, fact["data"]))
        try:
            encoded = orjson.dumps(fact)
        except orjson.JSONEncodeError as error:
            raise BadInput("data", f"cannot be stored: {error}") from None
        if (size := len(encoded)) >= self._too_large:
            raise BadInput("data", f"{size} bytes is more than the journal topic's max.message.bytes allows")
        self._largest = max(self._largest, size)
        draft = self._open.get(cluster)
        if draft is None and cluster not in self._clusters:
            if len(self._clusters.keys() | self._open.keys()) >= tuning.max_clusters:
                raise BadInput("cluster", f"a partition serves at most {tuning.max_clusters} clusters")
            if gap := self._decider.fold.gap:
                draft = self._reset(cluster, gap)
                draft.fenced = True
        logic = self._raised(cluster, fact["data"]["logic"]) if fact["type"] == LOGIC_RAISED else 0
        starts_entry = fact["type"] in (HISTORY_LOST, LOGIC_RAISED)
        if draft is None or (draft.facts and (starts_entry or draft.size + size > tuning.entry_bytes)):
            draft = self._draft(cluster)
        draft.logic = max(draft.logic, logic)
        draft.resets |= fact["type"] == HISTORY_LOST
        # A pod's fact decides alike before and after it is stored. Any other is taken as a replay will read it.
        draft.facts.append(fact if fact["type"].startswith("pod.") else orjson.loads(encoded))
        draft.size += size
        self._context.counters.events += 1

    def _heeds_heartbeats(self, name: str) -> bool:
        """They come unasked and for ever, so they neither add a cluster nor become dead letters of an older logic."""
        return (name in self._clusters or name in self._open) and logic_numbered(self._logic_of(name)).heeds_heartbeats

    def _logic_of(self, name: str) -> int:
        """A cluster keeps its logic until an event raises it. A new one starts at the newest."""
        if name in self._open:
            return self._open[name].logic
        newest = self._context.logic
        return min(self._clusters[name].logic or newest, newest) if name in self._clusters else newest

    def _raised(self, name: str, logic: int) -> int:
        try:
            logic_numbered(logic, self._context.logic)
        except BadInput as error:
            raise error.within("data") from None
        if logic < (current := self._logic_of(name)):
            raise BadInput("data.logic", f"the cluster is at logic {current}, and a logic is never lowered")
        return logic

    def _draft(self, cluster: str) -> _DraftEntry:
        draft = self._open[cluster] = _DraftEntry(cluster, self._logic_of(cluster))
        self._drafts.append(draft)
        return draft

    def _reset(self, name: str, reason: str) -> _DraftEntry:
        logger.error("cluster %r lost history, so it is forgotten and listed again: %s", name, reason)
        self._context.counters.histories_lost += 1
        settings = self._clusters[name].settings if name in self._clusters else {}
        draft = self._draft(name)
        draft.facts.append({"type": HISTORY_LOST, "data": {"reason": reason[:_LONGEST_REASON], **settings}})
        draft.resets = True
        return draft
