"""One cluster's model. `step` is the whole of its behaviour: a function of the rows and the entry, nothing else."""

from collections.abc import Iterator
from typing import TypeVar

from deadreckon.core.inventory.lists import is_hollow_marker
from deadreckon.core.kernel.concern import Concern, Listener
from deadreckon.core.kernel.gaps import Gap
from deadreckon.core.kernel.rows import FrozenRow, Rows, Store, thawed
from deadreckon.core.kernel.state import State
from deadreckon.core.kernel.timers import PLACEMENT
from deadreckon.core.kernel.wiring import Parts
from deadreckon.core.placement.plugins.building import PluginFinder, no_plugins
from deadreckon.schemas.base import Json, quoted
from deadreckon.schemas.commands import Command
from deadreckon.schemas.policy import Policy, policy_under
from deadreckon.schemas.stored.entry import Entry, Fact
from deadreckon.schemas.stored.rows import RowKey
from deadreckon.schemas.stored.versions import TooNew, logic_numbered

C = TypeVar("C", bound=Concern)

# A live step places at most this many pods, then asks for another entry. A file has no one to ask, so no bound.
_LIVE_PLACEMENTS = 256
_UNBOUNDED = 2**62

# For `gc.set_threshold` in a process that holds a model: a full collection walks its millions of long-lived objects
# while every decision waits, and a young one should seldom catch a batch that is about to be freed.
GC_THRESHOLDS = (30_000, 1, 100)


class Model:
    def __init__(self, cluster: str, rows: Rows | None = None, plugins: PluginFinder = no_plugins) -> None:
        """`plugins` gives the class of each plug-in that a policy names."""
        self.cluster, self._plugins = cluster, plugins
        self.parts = Parts(State(cluster, Store(rows), plugins))
        # Keys that a checkpoint may hold from before the model was reset.
        self._orphans: set[RowKey] = set()
        self._allowance = 0

    @classmethod
    def restore(cls, cluster: str, rows: Rows, plugins: PluginFinder = no_plugins) -> "Model":
        return cls(cluster, rows, plugins)

    @property
    def state(self) -> State:
        return self.parts.state

    @property
    def offset(self) -> int:
        """Of the last entry applied."""
        return self.state.cluster.offset

    @property
    def time(self) -> int:
        return self.state.cluster.time

    @property
    def revision(self) -> int:
        return self.state.cluster.revision

    @property
    def logic(self) -> int:
        """The decision logic in force. Zero before the first entry."""
        return self.state.cluster.logic

    @property
    def stated_policy(self) -> Json:
        return self.state.cluster.policy

    @property
    def policy(self) -> Policy:
        return self.state.policy

    @property
    def paused(self) -> bool:
        return self.state.cluster.paused

    @property
    def shadow(self) -> bool:
        return self.state.cluster.shadow

    @property
    def acting(self) -> bool:
        return self.state.not_acting_reason() is None

    @property
    def sources(self) -> dict[tuple[str, int], tuple[int, int]]:
        """For each input topic and partition, the offset and position of the last event applied."""
        named = ((key.partition(":"), position) for key, position in self.state.cluster.sources.items())
        return {(topic, int(partition)): position for (partition, _, topic), position in named}

    def concern(self, wanted: type[C]) -> C:
        return self.parts.concerns.get(wanted)

    def rows(self) -> Iterator[tuple[RowKey, bytes]]:
        return self.state.store.rows()

    def changed_rows(self) -> dict[RowKey, bytes | None]:
        """Since the last call or the restore. None is a deletion."""
        return {key: thawed(row) for key, row in self.frozen_rows().items()}

    def frozen_rows(self, every: bool = False) -> dict[RowKey, FrozenRow]:
        """As `changed_rows`, or with `every` as `rows`. Most of the encoding waits until each row is `thawed`."""
        deletions: dict[RowKey, FrozenRow] = {} if every else dict.fromkeys(sorted(self._orphans))
        self._orphans = set()
        return deletions | self.state.store.frozen_rows(every)

    def next_deadline(self) -> int | None:
        """When an entry is needed even if no event comes."""
        decision, silence = self._next_decision(), self.state.liveness.next_silence()
        if decision is None or silence is None:
            return silence if decision is None else decision
        return min(decision, silence)

    def _next_decision(self) -> int | None:
        state, cluster = self.state, self.state.cluster
        if not self.acting:
            return cluster.ask_again if cluster.awaiting else None
        if state.queue.first() and not state.is_relisting:
            return cluster.time
        timer = state.timers.first()
        return timer[0] + cluster.stood_still if timer else None

    def step(self, entry: Entry) -> list[Command]:
        """Raises TooNew for a logic, an event or a setting that only a later release knows, and PluginUnavailable."""
        events, logic = entry.events, logic_numbered(entry.logic)
        if self.is_reset_by(entry):
            self._reset()
        parts, state, cluster = self.parts, self.state, self.state.cluster
        state.begin_step(entry.offset)
        self._allowance = _LIVE_PLACEMENTS if entry.live else _UNBOUNDED
        cluster.live, state.liveness.is_catching_up = entry.live, entry.behind
        if state.is_first_step:
            cluster.time = cluster.revised_at = entry.time
            state.adopt_logic(logic)
            state.policy = policy_under(logic, {})
            state.revise_if_quiet()
        else:
            self._pass_time(max(entry.time, cluster.time), entry.behind)
            if entry.logic > cluster.logic:
                was_bounded = state.logic.bounds_work
                parts.control.logic_raised(logic)
                if logic.bounds_work and not was_bounded:
                    parts.modeler.refuse_oversized()
        is_from_zombie = entry.logic < cluster.logic and state.logic.relists_after_older_worker
        has_news = False
        for position, event in _news(events, cluster.sources):
            # Lost history counts only as an entry's first event, where every decider can start from it.
            if event["type"] != "history.lost" or position == 0:
                handle = parts.on_event.get(event["type"])
                if handle is None:
                    raise TooNew("type", f"this release does not know the event {quoted(event['type'])}")
                if not (is_from_zombie and is_hollow_marker(event, entry.logic)):
                    handle(event["data"])
                has_news = True
        if is_from_zombie and has_news:
            state.lists.abandon_those_after(entry.logic)
            parts.control.await_what_was_kept_out(entry.logic)
        parts.control.settle()
        parts.concerns.tell(Listener.events_applied)
        if self.acting:
            self._decide()
        else:
            parts.scheduler.wake_helped()
        return state.commands

    def is_reset_by(self, entry: Entry) -> bool:
        """Whether the model would forget everything before this entry."""
        if not entry.events or entry.events[0]["type"] != "history.lost":
            return False
        logic = logic_numbered(max(self.logic, entry.logic))
        return not logic.ignores_repeated_reset or any(_news(entry.events[:1], dict(self.state.cluster.sources)))

    def _reset(self) -> None:
        tracer, onlookers = self.parts.scheduler.tracer, self.parts.concerns.onlookers
        self._orphans |= self.state.store.keys()
        self.parts = Parts(State(self.cluster, Store(), self._plugins))
        self.parts.scheduler.tracer = tracer
        self.parts.concerns.set_onlookers(*onlookers)

    def _pass_time(self, time: int, behind: bool) -> None:
        """Fire the timers on the way, each at its own deadline; unless we were in no position to see or to act."""
        state, cluster = self.state, self.state.cluster
        if behind or not self.acting:
            cluster.stood_still += time - cluster.time
        else:
            stale_from = state.liveness.stale_from()
            fresh_until = time if stale_from is None else min(time, stale_from - 1)
            gap = Gap(state.now, fresh_until - cluster.stood_still) if state.logic.bounds_work else None
            while (timer := state.timers.first()) and timer[0] + cluster.stood_still <= fresh_until:
                cluster.time = max(cluster.time, timer[0] + cluster.stood_still)
                self._decide(gap)
            cluster.stood_still += max(time - (fresh_until + 1), 0)
        cluster.time = time

    def _decide(self, gap: Gap | None = None) -> None:
        """Do all that is due now: the timers in their order, with the queue in its place among them."""
        parts, state = self.parts, self.state
        scheduler, timers, now = parts.scheduler, state.timers, state.now
        scheduler.forget_diagnosis()
        is_relisting = state.is_relisting
        while True:
            scheduler.wake_helped()
            timer = timers.first()
            due = timer if timer and timer[0] <= now else None
            may_place = self._allowance > 0 and not is_relisting and not (due and due[1] < PLACEMENT)
            if may_place and (pod := state.queue.first()):
                self._allowance -= scheduler.place(pod)
            elif due and gap and gap.postpones(due[1], due[2], now):
                timers.set(due[1], due[2], gap.end)
            elif due:
                _, kind, key = due
                timers.cancel(kind, key)
                is_relisting = is_relisting and state.is_relisting
                if not (state.cluster.shadow and kind.live_only):
                    parts.on_timer[kind](key)
            elif not parts.concerns.ask(Concern.schedule_work):
                return


def _news(events: list[Fact], sources: dict[str, tuple[int, int]]) -> Iterator[tuple[int, Fact]]:
    """Those that are no repeats, with their positions. `sources` gets the place of each as it is given out."""
    last_topic, last_partition, key = None, None, ""
    for number, event in enumerate(events):
        if "source" in event:
            topic, partition, offset, position = event["source"]
            if topic != last_topic or partition != last_partition:
                last_topic, last_partition, key = topic, partition, f"{partition}:{topic}"
            if (place := (offset, position)) <= sources.get(key, (-1, 0)):
                continue
            sources[key] = place
        yield number, event
