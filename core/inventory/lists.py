"""List markers. Only a complete list proves a deletion, and nothing is decided from half of a first one."""

from collections.abc import Callable
from typing import NamedTuple

from deadreckon.schemas.base import Json
from deadreckon.schemas.events import LISTED_KINDS, listed_since
from deadreckon.schemas.kinds.registry import KINDS
from deadreckon.schemas.stored.entry import Fact
from deadreckon.schemas.stored.rows import ClusterRow, ListState
from deadreckon.schemas.stored.versions import LOGICS

NEEDED = tuple(name for name, kind in KINDS.items() if kind.is_needed)
_NEEDED_SET = frozenset(NEEDED)

# A watcher that keeps dying mid-list leaves one open each time.
_MOST_OPEN = 8
_TAGGED = "tagged:"
_ANY_VERSION = 2**63 - 1
_NO_VERSION = -1


class EndedList(NamedTuple):
    kind: str
    # Among all lists that have started.
    number: int
    # The resourceVersion that its end stated, else its start; zero if neither did.
    version: int
    # What is newer than this was not there to be listed.
    newest: int

    def lacks(self, seen: int, version: int) -> bool:
        """Whether it proves an object gone. `seen` is the highest `mark` that the object has had."""
        return seen < self.number and version <= self.newest


def untagged(fact: Json) -> Json:
    return {field: value for field, value in fact.items() if field != "list"} if "list" in fact else fact


def is_hollow_marker(event: Fact, logic: int) -> bool:
    """A worker of that logic journals such a list's markers without its objects, which would delete them all."""
    kind = event["data"]["kind"] if event["type"] in ("list.started", "list.ended") else ""
    return kind in LISTED_KINDS and listed_since(kind) > logic


def _key(marker: Json) -> str:
    return f"{_TAGGED}{marker['list']}" if marker.get("tagged") else str(marker["list"])


class Lists:
    def __init__(self, cluster: ClusterRow, is_first_time: Callable[[str], bool]) -> None:
        """`is_first_time` remembers each text that it is given, and says whether it is new."""
        self._cluster = cluster
        self._is_first_time = is_first_time

    def start(self, marker: Json) -> bool:
        """Whether it counts. A late repeat of both markers, without the pages between them, would delete everything."""
        kind, key, version = marker["kind"], _key(marker), int(marker["resourceVersion"] or 0)
        if kind == "Pod" and self._cluster.awaiting and 0 < version < self._cluster.barrier_version:
            return False
        if not self._is_first_time(f"list/{kind}/{marker['list']}/{marker['resourceVersion']}"):
            return False
        if kind not in LISTED_KINDS or listed_since(kind) > self._cluster.logic:
            return False
        state = self._cluster.lists.setdefault(kind, ListState())
        if key not in state.open:
            self._cluster.lists_started += 1
            state.open[key], state.versions[key] = self._cluster.lists_started, version
        if len(state.open) > _MOST_OPEN:
            oldest = min(state.open, key=state.open.__getitem__)
            del state.open[oldest], state.versions[oldest]
        return True

    def end(self, marker: Json) -> EndedList | None:
        """None unless we saw it start."""
        state, key = self._cluster.lists.get(marker["kind"]), _key(marker)
        if state is None or key not in state.open:
            return None
        state.complete = True
        number, version = state.open[key], int(marker["resourceVersion"] or state.versions[key])
        # Lists that started earlier were abandoned, or have nothing to add.
        state.open = {other: started for other, started in state.open.items() if started > number}
        state.versions = {other: state.versions[other] for other in state.open}
        if marker.get("tagged") and not self._came_in_order(marker["kind"], marker["list"]):
            return EndedList(marker["kind"], number, version, _NO_VERSION)
        is_stated = version or marker["resourceVersion"]
        return EndedList(marker["kind"], number, version, version if is_stated else _ANY_VERSION)

    def mark(self, kind: str, tag: str | None = None) -> int:
        """What to note on an object seen now; zero when it is part of no open list."""
        state = self._cluster.lists.get(kind)
        if tag is not None and (state is None or f"{_TAGGED}{tag}" not in state.open):
            self._came_in_order(kind, tag)
        if state is None or not state.open:
            return 0
        # A late copy of an old observation can arrive during a list. Only a tag tells it from the list's own objects.
        own = (number for key, number in state.open.items() if not key.startswith(_TAGGED) or key == f"{_TAGGED}{tag}")
        return max(own, default=0)

    def _came_in_order(self, kind: str, tag: str) -> bool:
        """True only for the first call about a list. Each stray object makes one, so that its end finds out."""
        return not LOGICS[self._cluster.logic].distrusts_restarted_list or self._is_first_time(f"page/{kind}/{tag}")

    def complete(self, kind: str) -> bool:
        state = self._cluster.lists.get(kind)
        return state is not None and state.complete

    def forget(self, kind: str) -> None:
        self._cluster.lists.pop(kind, None)

    def abandon_those_after(self, logic: int) -> None:
        """The open lists of kinds that came with a later logic may have lost objects."""
        for kind, state in list(self._cluster.lists.items()):
            if state.open and listed_since(kind) > logic:
                state.open, state.versions = {}, {}
                if not state.complete:
                    self.forget(kind)

    def expect(self, kind: str) -> None:
        """Await a list of it, as of one that has started."""
        self._cluster.lists[kind] = ListState()

    def start_over_from(self, version: int) -> None:
        """Await a new list of pods, at this version or later. Older ones may still be queued in their topic."""
        self.forget("Pod")
        if version:
            self._cluster.barrier, self._cluster.barrier_version = "", version

    def missing(self, required: bool) -> list[str]:
        """The kinds that keep us from acting."""
        lists = self._cluster.lists
        missing = [kind for kind, state in lists.items() if not state.complete]
        if required:
            missing += _NEEDED_SET.difference(lists)
        return sorted(missing)
