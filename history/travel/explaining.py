"""`why` for the page. It gives the answer of a whole replay, from the chronicle and a replay of the placement alone."""

import time
from collections.abc import Awaitable, Callable
from typing import TypeVar, cast

from deadreckon.core.explain.answer import Answer, Subject
from deadreckon.core.explain.inquiry import Inquiry, Unknown
from deadreckon.history.travel.chronicle import Line, spelt
from deadreckon.history.travel.playback import Playback
from deadreckon.history.travel.sources import HistoryMoved
from deadreckon.history.travel.timeline import Timeline, each_paced
from deadreckon.history.travel.tracing import Placing, SeenBound, placement_at, verdict_at
from deadreckon.history.why import conclude
from deadreckon.schemas.base import SECOND, BadInput
from deadreckon.schemas.commands import Command

_CLOCK_SKEW = 5 * SECOND
# A pod can be placed again while its last placement is being traced.
_ATTEMPTS = 3
_TRACING = "Its placement is still being replayed."

T = TypeVar("T")


async def explain(timeline: Timeline, subject: Subject, moment: int | None, patient: bool = True) -> Answer:
    """While `readingBack` is among its facts, asking again finds more; with `tracing`, being `patient` does."""
    await timeline.read_back()
    # Before the first wait: another question may extend the chronicle meanwhile.
    starts_at, gap, is_reading_back = timeline.read_from, timeline.gap(), timeline.is_reading_back
    moment = None if moment is None else max(moment, timeline.first or 0)
    dossier = _Dossier(timeline, subject, moment)
    await dossier.read()
    for attempt in range(1, _ATTEMPTS + 1):
        traced = dossier.placing, dossier.landing
        trouble = await dossier.trace(patient)
        async with timeline.at(moment, before_passing=dossier.inquiry.trace) as playback:
            if playback.halted:
                raise BadInput("", f"the replay is halted: {playback.halted}")
            await dossier.read(playback.position)
            if gap and dossier.placing is None:
                dossier.placing = _since_creation(timeline, playback, subject)
            is_traced = (dossier.placing, dossier.landing) == traced
            if is_traced or attempt == _ATTEMPTS:
                if playback.passed:
                    dossier.inquiry.evidence.note(*playback.passed)
                try:
                    answer = conclude(dossier.inquiry, playback.model, None if gap else starts_at)
                except Unknown as error:
                    raise (NotYetFound if is_reading_back else Unknown)(
                        "", f"{error} ({gap})" if gap else str(error)
                    ) from None
                is_present = timeline.source.live and moment is None
                overdue = playback.model.state.liveness.overdue(time.time_ns() // 1000) if is_present else ""
                break
        # It must not look at that model again.
        dossier.inquiry.evidence.on_noted = lambda _: None
    answer.facts["notes"] += filter(None, (overdue, gap, trouble if is_traced else _TRACING))
    answer.facts |= {"readingBack": True} if is_reading_back else {}
    answer.facts |= {"tracing": True} if trouble == _TRACING else {}
    return answer


class NotYetFound(Unknown):
    """Asking again reads further back."""


class _Dossier:
    def __init__(self, timeline: Timeline, subject: Subject, moment: int | None) -> None:
        self._timeline, self._subject, self._moment = timeline, subject, moment
        self.inquiry = Inquiry(subject)
        self.placing: Placing | None = None
        self.landing: SeenBound | None = None
        self._sent: Command | None = None
        self._read_up_to = -1

    async def read(self, end: int | None = None) -> None:
        """Shows the inquiry each entry that may bear on it, from where the last call stopped."""
        name, start = spelt(self._subject.name), self._read_up_to
        async for block in each_paced(self._timeline.blocks()):
            if block.last_offset <= start:
                continue
            text, last = block.text(), block.last_offset
            for line in block.lines(text) if block.has_general or name in text else ():
                if not self._is_reached(line.offset, line.time, end):
                    return
                # Commands beyond the history's end are in a second line with the last offset.
                if line.offset > start and (line.is_general or name in line.text):
                    self._note(line)
                self._read_up_to = max(self._read_up_to, line.offset)
            if not self._is_reached(last, block.last_time, end):
                return
            self._read_up_to = max(self._read_up_to, last)

    def _is_reached(self, offset: int, moment: int, end: int | None) -> bool:
        return (self._moment is None or moment <= self._moment) and (end is None or offset < end)

    def _note(self, line: Line) -> None:
        """Does what `Inquiry.trace` would have done, had it watched the model."""
        evidence, remarks, name = self.inquiry.evidence, line.remarks(), self._subject.full_name
        for pod, uid, is_anothers in remarks.landed:
            bind = evidence.bind_of(uid) if pod == name else None
            sent = bind.command if bind and bind.was_sent else None
            if pod == name and (sent.shadow if sent else is_anothers):
                self.landing, self._sent = SeenBound(uid, line.time - 1, line.offset), sent
        evidence.note(line.entry(), line.decisions())
        for launch in evidence.launches.just_ordered():
            if plan := remarks.plans.get(launch):
                evidence.launches[launch].plan = plan
        if not self._subject.namespace:
            return
        evidence.own_launches |= {launch: None for pod, launch in remarks.reserved if pod == name}
        for pod, uid, is_taking_up in remarks.placed:
            if pod == name and is_taking_up and self.placing and self.placing.uid == uid:
                self.placing = self.placing._replace(last=line.offset)
            elif pod == name:
                self.placing = Placing(uid, line.time - 1, line.offset, line.offset)

    async def trace(self, patient: bool) -> str:
        """Gives the inquiry what only a replay can show, or returns why it cannot."""
        timeline, placing, landing = self._timeline, self.placing, self.landing
        if self._subject.kind not in ("pod", "room"):
            return ""
        if (
            timeline.is_large
            and not patient
            and any(each not in timeline.traced for each in (placing, landing) if each)
        ):
            return _TRACING
        try:
            if placing:
                self.inquiry.placement = await self._once(
                    placing, lambda: placement_at(timeline, self._subject, placing)
                )
            if landing and (verdict := await self._once(landing, lambda: verdict_at(timeline, landing, self._sent))):
                self.inquiry.witness.verdict = landing.uid, verdict
        except HistoryMoved:
            raise
        except BadInput as error:
            return f"Its placement cannot be replayed here: {error}."
        return ""

    async def _once(self, key: object, trace: Callable[[], Awaitable[T]]) -> T:
        traced = self._timeline.traced
        if key not in traced:
            try:
                traced[key] = await trace()
            except BadInput as error:
                # Not the error itself, whose traceback holds a model.
                traced[key] = type(error)("", str(error))
        if isinstance(found := traced[key], BadInput):
            raise type(found)("", str(found))
        return cast(T, found)


def _since_creation(timeline: Timeline, playback: Playback, subject: Subject) -> Placing | None:
    """For a pod that was placed before the chronicle's start."""
    pod = playback.model.state.pods.by_name.get(subject.full_name)
    if not (pod and pod.charged_node and pod.fact["scheduler"] in playback.model.policy.placement.scheduler_names):
        return None
    created = pod.fact.get("created", 0)
    is_unread = (timeline.first or 0) <= created <= (timeline.read_from or 0)
    return Placing(pod.uid, created - _CLOCK_SKEW) if is_unread and playback.model.time > created else None
