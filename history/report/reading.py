"""What the parts of a report share: the replayed model, the window, and the way in which each is told of an entry."""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from deadreckon.core.explain.decisions import Decision
from deadreckon.core.explain.owners import workloads_of
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.state import State
from deadreckon.core.model import Model
from deadreckon.history.report.series import TimeSeries
from deadreckon.schemas.base import SECOND, Json
from deadreckon.schemas.commands import Command
from deadreckon.schemas.stored.entry import Entry

K = TypeVar("K", bound=Hashable)

MOST_ROWS = 50
# Of keys that are counted apart, and of those that are remembered so as to count a repeat once.
MOST_KEYS = 20_000
MOST_REMEMBERED = 200_000
OTHERS = "(others)"

# A CronJob names each Job after the minute that it is due.
_CRON_SUFFIX = re.compile(r"-[0-9]{8}$")


class Reading:
    def __init__(self, model: Model, since: int) -> None:
        self.model, self._since = model, since
        self._begin = model.time if model.offset >= 0 else None
        self.series = TimeSeries()

    @property
    def state(self) -> State:
        return self.model.state

    @property
    def now(self) -> int:
        return self.model.time

    @property
    def begin(self) -> int:
        """Of the history. Ask only once the model has an entry."""
        if self._begin is None:
            self._begin = self.now
        return self._begin

    @property
    def opens(self) -> int:
        """When the window does."""
        return max(self._since, self.begin)

    @property
    def is_open(self) -> bool:
        return self.now >= self._since

    def is_new(self, kind: str, created: int | None) -> bool:
        """Of an object that is seen for the first time: whether it was made within the history."""
        if created is not None and created > self.begin:
            return True
        is_inventory = self.now == self.begin or kind in self.state.missing_lists()
        # A creationTimestamp is cut to whole seconds.
        return not is_inventory and (created is None or created > self.begin - SECOND)


class ReportPart(Listener):
    """As a listener it sees only what the model accepts, so no repeat and nothing stale."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading

    def entry_done(self, entry: Entry, decisions: Sequence[Decision]) -> None:
        """The model has stepped through the entry."""


def applicable(decisions: Iterable[Decision]) -> list[Command]:
    """The commands that are on record, and were meant to be applied."""
    return [each.command for each in decisions if each.was_sent and not each.command.shadow]


def workload_name(pod: Mapping[str, Any]) -> str:
    """As `why` takes it, where it takes that kind."""
    kind, name = pod.get("owner", ("pod", pod["name"]))[:2]
    if workloads := workloads_of(pod):
        kind, _, name = workloads[0]
    return f"{kind.lower()}/{pod['namespace']}/{_CRON_SUFFIX.sub('-*', name) if kind.lower() == 'job' else name}"


def within_bound(table: Mapping[K, object], key: K, overflow: K) -> K:
    return key if key in table or len(table) < MOST_KEYS else overflow


def listing(rows: Sequence[Json]) -> Json:
    return {"total": len(rows), "rows": list(rows[:MOST_ROWS])}
