"""The pods that wait for a node: highest priority first, then oldest.

Identical pods that did not fit wait in one line, which sleeps until something happens that could help it. Only the
head of a woken line is tried, so ten thousand stuck replicas cost as much as one.
"""

import heapq
from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator
from functools import partial

from deadreckon.core.inventory.charges import Thing
from deadreckon.core.inventory.ledger import Ledger
from deadreckon.core.inventory.pods import PodInfo, Pods
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.inventory.query_index import QueryIndex
from deadreckon.core.inventory.selectors import Query
from deadreckon.core.kernel.rows import Store
from deadreckon.core.placement.placer import Diagnosis, Placer
from deadreckon.core.scheduling.needs import WaitingNeeds
from deadreckon.schemas.stored.rows import LINES, LineRow

Order = tuple[int, int, str, str, str]

# Up to this many lines, any change to a node wakes them all, which keeps their messages exact.
_FEW_LINES = 256
_MESSAGES_REFRESHED = 64


def replacing_tag(group: str) -> str:
    return f" replacing {group}"


def _order(pod: PodInfo) -> Order:
    assert pod.scheduling
    return -pod.profile.priority, pod.scheduling.since, pod.fact["namespace"], pod.fact["name"], pod.uid


class Queue:
    def __init__(self, store: Store, pods: Pods, ledger: Ledger, placer: Placer, further_names: Iterable[str]) -> None:
        # The scheduler names of `placement.profiles`. No pod of a name may be in a line when it is added or removed.
        self.further_names = frozenset(further_names)
        self._pods = pods
        self._ledger = ledger
        self._placer = placer
        self._rows = store.table(LINES)
        self._lines: dict[str, list[Order]] = {}
        # Holds every queued pod and the head of every woken line, and perhaps entries that no longer count.
        self._heap: list[Order] = []
        self._needs = WaitingNeeds()
        self._by_tag: dict[str, set[str]] = {}
        # Those of the tags that stand for a query.
        self._queries: dict[str, Query] = {}
        self._query_index = QueryIndex[str]()
        # Gathered within one step, and acted on by `wake_helped`.
        self._freed: set[str] = set()
        self._nodes_changed = False
        for pod in pods.off_node.values():
            if pod.scheduling and pod.scheduling.stage == "queued":
                self.push(pod)
            elif pod.scheduling and pod.scheduling.stage == "stuck":
                insort(self._lines.setdefault(self.line_of(pod.profile), []), _order(pod))
        for key, row in self._rows.items():
            if row.awake:
                heapq.heappush(self._heap, self._lines[key][0])
            else:
                self._listen(key, row)

    def line_of(self, profile: Profile) -> str:
        """Alike pods of two scheduler profiles wait apart, since one may fit where the other does not."""
        key = profile.line_key
        return f"{key}/{profile.scheduler}" if profile.scheduler in self.further_names else key

    def lines(self) -> Iterator[tuple[str, int]]:
        """The key and the priority of each, in no order."""
        return ((key, -line[0][0]) for key, line in self._lines.items())

    def members(self, key: str) -> list[PodInfo]:
        return [self._pods[order[-1]] for order in self._lines[key]]

    def push(self, pod: PodInfo) -> None:
        heapq.heappush(self._heap, _order(pod))
        if len(self._heap) > 4 * len(self._pods.off_node) + 1024:
            self._heap = sorted({order for order in self._heap if self._is_next(order)})

    def first(self) -> PodInfo | None:
        heap = self._heap
        while heap:
            if self._is_next(heap[0]):
                return self._pods[heap[0][-1]]
            heapq.heappop(heap)
        return None

    def _is_next(self, order: Order) -> bool:
        pod = self._pods.get(order[-1])
        if pod is None or pod.scheduling is None:
            return False
        if pod.scheduling.stage == "queued":
            return order == _order(pod)
        if pod.scheduling.stage != "stuck":
            return False
        key = self.line_of(pod.profile)
        return self._rows[key].awake and self._lines[key][0] == order

    def join_line(self, pod: PodInfo) -> None:
        key = self.line_of(pod.profile)
        if key not in self._lines:
            self._lines[key] = []
            self._rows.put(key, LineRow(awake=True))
        insort(self._lines[key], _order(pod))

    def leave_line(self, pod: PodInfo) -> None:
        key = self.line_of(pod.profile)
        line, row = self._lines[key], self._rows[key]
        del line[bisect_left(line, _order(pod))]
        if not line:
            self._stop_listening(key, row)
            self._rows.drop(key)
            del self._lines[key]
        elif row.awake:
            heapq.heappush(self._heap, line[0])

    def sleep(self, profile: Profile, diagnosis: Diagnosis) -> list[PodInfo]:
        """The line does not fit. Returns those of its pods whose messages should be brought up to date."""
        key = self.line_of(profile)
        before = self._rows[key]
        tags = [*diagnosis.tags, *([replacing_tag(profile.group)] if profile.group else ())]
        row = LineRow(False, False, diagnosis.wants_space, bool(diagnosis.tags), tags)
        if row != before:
            self._stop_listening(key, before)
            self._listen(key, self._rows.put(key, row))
        return [self._pods[order[-1]] for order in self._lines[key][:_MESSAGES_REFRESHED]] if before.stale else []

    def _profile(self, key: str) -> Profile:
        return self._pods[self._lines[key][0][-1]].profile

    def _listen(self, key: str, row: LineRow) -> None:
        if row.wants_room:
            self._needs.add(key, self._profile(key))
        for tag in row.tags:
            if tag not in self._by_tag and (query := Query.from_tag(tag)):
                self._queries[tag] = query
                self._query_index.add(tag, query)
            self._by_tag.setdefault(tag, set()).add(key)

    def _stop_listening(self, key: str, row: LineRow) -> None:
        if row.awake:
            return
        self._needs.discard(key)
        for tag in row.tags:
            self._by_tag[tag].remove(key)
            if not self._by_tag[tag]:
                del self._by_tag[tag]
                if self._queries.pop(tag, None):
                    self._query_index.remove(tag)

    def _wake(self, keys: Iterable[str], stale: bool = False) -> None:
        for key in list(keys):
            row = self._rows[key]
            if not row.awake:
                self._stop_listening(key, row)
                heapq.heappush(self._heap, self._lines[key][0])
            self._rows.put(key, LineRow(awake=True, stale=stale or row.stale))

    def wake_all(self) -> None:
        self._wake(self._rows, stale=True)

    def wake_line(self, profile: Profile) -> None:
        if (key := self.line_of(profile)) in self._rows and not self._rows[key].awake:
            self._wake([key])

    def wake_tagged(self, tags: Iterable[str]) -> None:
        if self._by_tag:
            for tag in tags:
                if tag in self._by_tag:
                    self._wake(self._by_tag[tag])

    def asleep(self, tag: str, most: int | None = None) -> list[PodInfo]:
        """The heads of the lines that the tag would wake, in the order of their turns."""
        heads = [self._lines[key][0] for key in self._by_tag.get(tag, ())]
        return [self._pods[order[-1]] for order in heapq.nsmallest(most or len(heads), heads)]

    def wake_wanting(self, things: Iterable[Thing]) -> None:
        """These have been let go."""
        freed = (thing for thing in things if not self._ledger.is_settled(thing))
        self.wake_tagged(tag for thing in freed for tag in self._placer.tags_woken_by(thing))

    def victim_appeared(self, profile: Profile, node: str, holds: tuple[Thing, ...] = ()) -> None:
        """A pod that could not be preempted now can."""
        if self._needs.highest_priority() > profile.priority:
            self.space_freed(node)
        things = profile.holds + holds
        tags = {tag for thing in things for tag in self._placer.tags_woken_by(thing)} if self._by_tag else ()
        waiting = {key for tag in tags for key in self._by_tag.get(tag, ())}
        self._wake(key for key in waiting if self._profile(key).priority > profile.priority)

    def wake_neighbours(self, profile: Profile) -> None:
        """Such a pod has come to a node, or left one."""
        if self._by_tag:
            self.wake_tagged(profile.tags)
        if self._queries:
            candidates, selects = self._query_index.candidates(profile), self._ledger.census.selects
            self.wake_tagged([tag for tag in candidates if selects(self._queries[tag], profile)])

    def space_freed(self, node: str) -> None:
        self._freed.add(node)

    def node_changed(self, node: str) -> None:
        self._nodes_changed = True
        self._freed.add(node)

    def wake_helped(self) -> set[str]:
        """Wake the lines that the changes since the last call could help. Returns the nodes that gained space."""
        if not self._freed:
            return self._freed
        freed, self._freed = self._freed, set()
        if self._nodes_changed:
            self._nodes_changed = False
            few = len(self._rows) <= _FEW_LINES
            self._wake([key for key, row in self._rows.items() if few or self._may_gain_from_nodes(row)], stale=True)
        for node in sorted(freed) if self._needs else ():
            if self._needs and node in self._ledger.grid.slots and node not in self._ledger.closed:
                self._wake(key for key in self._helped_by(node) if self._may_use(key, node))
        return freed

    @staticmethod
    def _may_gain_from_nodes(row: LineRow) -> bool:
        return not row.wants_room or row.wants_neighbours

    def _helped_by(self, node: str) -> set[str]:
        ledger = self._ledger
        helped = set(self._needs.within(partial(ledger.free_on, node)))
        highest = self._needs.highest_priority()
        if min(ledger.priorities, default=highest) < highest and (freed := ledger.requested_below(node, highest)):
            lowest = min(profile.priority for profile in ledger.usage(node).loads.values())
            helped.update(self._needs.within(lambda name: ledger.free_on(node, name) + freed.get(name, 0), lowest))
        return helped

    def _may_use(self, key: str, node: str) -> bool:
        allowed = self._placer.allowed(self._profile(key))
        return allowed is not None and bool(allowed[self._ledger.grid.slots[node]])
