"""A history: one cluster's entries, the model they start from, and the commands that were recorded for them."""

import heapq
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, takewhile
from operator import itemgetter

from deadreckon.core.model import Model
from deadreckon.history.lacking_kinds import lacking_kinds
from deadreckon.history.notes import some_of
from deadreckon.schemas.base import BadInput, Json, format_time, parse_time, quoted
from deadreckon.schemas.commands import Command
from deadreckon.schemas.events import EVENTS
from deadreckon.schemas.intake import Admitted
from deadreckon.schemas.names import DEFAULT_CLUSTER
from deadreckon.schemas.policy import Policy
from deadreckon.schemas.stored.entry import Entry, Fact

_CLUSTERS_NAMED = 10


@dataclass(frozen=True)
class Start:
    """The snapshot that a history continues: the model's rows after the entry at `offset`."""

    offset: int
    time: int
    rows: Callable[[], Iterable[tuple[tuple[str, str], bytes]]]


@dataclass(frozen=True)
class History:
    """`entries()` and `commands()` start afresh on each call, from any thread. Do not change what they yield."""

    cluster: str
    entries: Callable[[], Iterator[Entry]]
    # As published, so with repeats. A file of events has none.
    commands: Callable[[], Iterator[Command]] = lambda: iter(())
    start: Start | None = None
    # Retention has removed the oldest commands, so the first entries may have had some that are not here.
    commands_expired: bool = False
    # The reader cares only about this time and later. Earlier entries are here to build the model.
    since: int = 0
    # What the reader should know about this source, a sentence each.
    notes: Sequence[str] = ()
    # Given an entry that the core choked on: what is wrong with it, if the fault is the source's.
    diagnose: Callable[[Entry], BadInput | None] = lambda _: None
    # After `until`: its time, and the commands uncut. Later ones prove that what is missing before was never sent.
    stops_at: int | None = None
    uncut_commands: Callable[[], Iterator[Command]] | None = None
    # Of a journal that was read from Kafka to its end: when, by our clock.
    read_at: int | None = None

    def overdue(self, final: Model) -> str:
        """A sentence if the journal should have gone on beyond the model that it ends in."""
        return final.state.liveness.overdue(self.read_at) if self.read_at and self.stops_at is None else ""

    def until(self, time: int) -> "History":
        """Up to and including `time`. Time passes up to it only if the history goes on beyond it."""
        self._check_reaches(time)

        def entries() -> Iterator[Entry]:
            last = None
            for entry in self.entries():
                if entry.time > time:
                    reached = last.time if last else self.start.time if self.start else time
                    if reached < time:
                        # A logic that this entry raises is not yet in force, and a lower one changes nothing.
                        yield replace(entry, time=time, events=[], logic=1)
                    return
                yield (last := entry)

        return replace(
            self,
            entries=entries,
            commands=lambda: (each for each in self.commands() if each.time <= time),
            stops_at=time if self.stops_at is None else min(time, self.stops_at),
            uncut_commands=self.uncut_commands or self.commands,
        )

    def recorded_until(self, time: int) -> "History":
        """Only whole entries up to `time`, with exactly their commands."""
        self._check_reaches(time)

        def entries() -> Iterator[Entry]:
            return takewhile(lambda entry: entry.time <= time, self.entries())

        def commands() -> Iterator[Command]:
            last = max((entry.offset for entry in entries()), default=-1)
            return (command for command in self.commands() if command.offset <= last)

        return replace(self, entries=entries, commands=commands, read_at=None)

    def _check_reaches(self, time: int) -> None:
        if self.start and time < self.start.time:
            raise BadInput("--until", f"this history starts later, at {format_time(self.start.time)}")

    def under(self, policy: Policy) -> "History":
        """With `policy` in force from the first entry, in place of every recorded one."""
        data = policy.stated()

        def overridden(fact: Fact) -> Fact:
            if fact["type"] == "policy.changed":
                return {**fact, "data": data}
            if fact["type"] == "history.lost":
                return {**fact, "data": {**fact["data"], "policy": data}}
            return fact

        def entries() -> Iterator[Entry]:
            for number, entry in enumerate(self.entries()):
                events = [overridden(fact) for fact in entry.events]
                # `history.lost` counts only in first place, and carries the policy itself.
                if number == 0 and not (events and events[0]["type"] == "history.lost"):
                    events.insert(0, {"type": "policy.changed", "data": data})
                yield replace(entry, events=events)

        return replace(self, entries=entries)


def choose_cluster(found: Collection[str], wanted: str | None) -> str:
    """The one asked for, else `default`, else the only one."""
    if not found or (wanted or DEFAULT_CLUSTER) in found:
        return wanted or DEFAULT_CLUSTER
    if not wanted and len(found) == 1:
        return next(iter(found))
    names = some_of([quoted(name) for name in sorted(found)], _CLUSTERS_NAMED)
    if wanted:
        raise BadInput("--cluster", f"the source has no cluster {quoted(wanted)}; it has {names}")
    raise BadInput("", f"the source has several clusters; pick one with --cluster: {names}")


def history_of(
    sequences: Iterable[Iterable[tuple[Json, Admitted]]],
    cluster: str | None = None,
    progress: Callable[[int], None] = lambda _: None,
) -> History:
    """Merge sequences of events by time. Each keeps its own order, and at equal times the earlier one goes first."""
    by_cluster: dict[str, dict[int, list[Admitted]]] = {}
    newest_creation: dict[str, int] = {}
    for number, sequence in enumerate(sequences):
        for event, admitted in sequence:
            progress(1)
            by_cluster.setdefault(admitted.cluster, {}).setdefault(number, []).append(admitted)
            if admitted.time is None and (created := _creation_time(event)):
                newest_creation[admitted.cluster] = max(created, newest_creation.get(admitted.cluster, 0))
    chosen = choose_cluster(by_cluster, cluster)
    ours = list(by_cluster.get(chosen, {}).values())
    first_times = [next((each.time for each in events if each.time is not None), None) for events in ours]
    beginning = min((time for time in first_times if time is not None), default=newest_creation.get(chosen, 0))
    timed = (
        _timed(events, beginning if first is None else first) for events, first in zip(ours, first_times, strict=True)
    )
    merged = groupby(heapq.merge(*timed, key=itemgetter(0)), key=itemgetter(0, 1))
    entries = [
        Entry(chosen, offset, time, [fact for _, _, fact in events])
        for offset, ((time, _), events) in enumerate(merged)
    ]
    return History(chosen, lambda: iter(entries), notes=_what_is_lacking(entries))


def _what_is_lacking(entries: Sequence[Entry]) -> tuple[str, ...]:
    if not entries:
        return ("The source holds no events.",)
    types = {fact["type"] for entry in entries for fact in entry.events}
    if "node.observed" in types and types.isdisjoint(("pod.observed", "fleet.declared")):
        return ("The source has no pods, so every node looks empty. Try `kubectl get nodes,pods -A -o json`.",)
    return tuple(lacking_kinds([fact for entry in entries for fact in entry.events]))


def _creation_time(event: Json) -> int:
    metadata = event["data"]["metadata"] if EVENTS[event["type"]].kind else {}
    stamp = metadata.get("creationTimestamp") or metadata.get("creation_timestamp")
    return parse_time(str(stamp)) if stamp else 0


def _timed(events: Iterable[Admitted], stated: int) -> Iterator[tuple[int, int, Fact]]:
    """Each fact with its entry's time, which never goes backwards, and the time last stated, which may."""
    time = stated
    for event in events:
        if event.time is not None:
            stated = event.time
            time = max(time, stated)
        yield time, stated, event.fact
