"""Replays the two moments of a pod's life that need the whole model: its placement, and another scheduler's bind."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import NamedTuple

from typing_extensions import override

from deadreckon.core.explain.agreement import Agreement, judge
from deadreckon.core.explain.answer import Subject
from deadreckon.core.explain.inquiry import Inquiry
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.model import Model
from deadreckon.history.travel.playback import Playback
from deadreckon.history.travel.timeline import Timeline
from deadreckon.schemas.base import BadInput, Json
from deadreckon.schemas.commands import Command
from deadreckon.schemas.stored.entry import Entry

_TRACE_SECONDS = 60


class Placing(NamedTuple):
    """Where a pod was given its node: after the time `since`, in the entries `first` to `last`, if those are known."""

    uid: str
    since: int
    first: int | None = None
    last: int | None = None


class SeenBound(NamedTuple):
    """Where it was seen bound by another scheduler."""

    uid: str
    since: int
    first: int


async def placement_at(timeline: Timeline, subject: Subject, placing: Placing) -> Json | None:
    """Raises BadInput. Without offsets, it goes on until the pod is seen on a node."""
    inquiry = Inquiry(subject)
    async with (
        timeline.before(placing.since) as playback,
        aclosing(_entries(timeline, playback, placing.first)) as entries,
    ):
        async for entry in entries:
            inquiry.trace(playback.model)
            playback.step(entry)
            is_placed, pod = inquiry.has_placement(placing.uid), playback.model.state.pods.get(placing.uid)
            if placing.last is not None and (is_placed or entry.offset >= placing.last):
                break
            if placing.last is None and pod and (pod.node or (is_placed and playback.model.shadow)):
                break
    return inquiry.placement


async def verdict_at(timeline: Timeline, landing: SeenBound, sent: Command | None) -> Agreement | None:
    """Raises BadInput. `sent` is our last recorded bind before then."""
    async with (
        timeline.before(landing.since) as playback,
        aclosing(_entries(timeline, playback, landing.first)) as entries,
    ):
        async for entry in entries:
            playback.model.parts.concerns.set_onlookers(judging := _Judging(playback.model, landing.uid, sent))
            playback.step(entry)
            return judging.verdict
    return None


class _Judging(Listener):
    def __init__(self, model: Model, uid: str, sent: Command | None) -> None:
        self._model, self._uid, self._sent = model, uid, sent
        self.verdict: Agreement | None = None

    @override
    def pod_landing(self, pod: PodInfo, node: str) -> None:
        if pod.uid == self._uid:
            self.verdict = judge(self._model.parts.context, pod, node, self._sent)


async def _entries(timeline: Timeline, playback: Playback, first: int | None) -> AsyncGenerator[Entry]:
    """It steps through those before `first` itself."""
    if first is not None and playback.position > first:
        raise BadInput("", "that part of the history is no longer retained")
    deadline = time.monotonic() + _TRACE_SECONDS
    async with aclosing(timeline.entries_for(playback)) as entries:
        async for entry in entries:
            if time.monotonic() > deadline:
                raise BadInput("", "it is too far from a snapshot; `deadreckon why` takes the time")
            if first is not None and entry.offset < first:
                playback.step(entry)
            else:
                yield entry
