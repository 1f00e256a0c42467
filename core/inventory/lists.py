"""List markers. Only a complete list proves a deletion, and nothing is decided from half of a first one."""

from deadreckon.schemas.base import Json
from deadreckon.schemas.stored.rows import ClusterRow, ListState

# A watcher that keeps dying mid-list leaves one open each time.
_MOST_OPEN = 8
NEEDED = ("Node", "Pod")
KINDS = (*NEEDED, "PodDisruptionBudget", "PersistentVolumeClaim", "PersistentVolume", "Namespace", "Fleet")
_TAGGED = "tagged:"


def list_key(marker: Json) -> str:
    return f"{_TAGGED}{marker['list']}" if marker.get("tagged") else str(marker["list"])


def is_part_of(key: str, tag: str | None) -> bool:
    """A late copy of an old observation can arrive during a list. Only a tag tells it from the list's own objects."""
    return not key.startswith(_TAGGED) or key == f"{_TAGGED}{tag}"


def untagged(fact: Json) -> Json:
    return {field: value for field, value in fact.items() if field != "list"} if "list" in fact else fact


class Lists:
    def __init__(self, cluster: ClusterRow) -> None:
        self._cluster = cluster

    def start(self, kind: str, list_id: str, version: int) -> None:
        if kind not in KINDS:
            return
        state = self._cluster.lists.setdefault(kind, ListState())
        if list_id not in state.open:
            self._cluster.lists_started += 1
            state.open[list_id], state.versions[list_id] = self._cluster.lists_started, version
        if len(state.open) > _MOST_OPEN:
            oldest = min(state.open, key=state.open.__getitem__)
            del state.open[oldest], state.versions[oldest]

    def end(self, kind: str, list_id: str) -> tuple[int, int] | None:
        """Its number and its start's version, if we saw it start. What was last seen before that number, it lacked."""
        state = self._cluster.lists.get(kind)
        if state is None or list_id not in state.open:
            return None
        state.complete = True
        number, version = state.open[list_id], state.versions[list_id]
        # Lists that started earlier were abandoned, or have nothing to add.
        state.open = {other: started for other, started in state.open.items() if started > number}
        state.versions = {other: state.versions[other] for other in state.open}
        return number, version

    def mark(self, kind: str, tag: str | None = None) -> int:
        """What to note on an object seen now; zero when it is part of no open list."""
        state = self._cluster.lists.get(kind)
        if state is None or not state.open:
            return 0
        return max((number for key, number in state.open.items() if is_part_of(key, tag)), default=0)

    def complete(self, kind: str) -> bool:
        state = self._cluster.lists.get(kind)
        return state is not None and state.complete

    def forget(self, kind: str) -> None:
        self._cluster.lists.pop(kind, None)

    def start_over_from(self, version: int) -> None:
        """Await a new list of pods, at this version or later. Older ones may still be queued in their topic."""
        self.forget("Pod")
        if version:
            self._cluster.barrier, self._cluster.barrier_version = "", version

    def is_too_old(self, marker: Json) -> bool:
        cluster = self._cluster
        if marker["kind"] != "Pod" or not cluster.awaiting:
            return False
        return 0 < int(marker["resourceVersion"] or 0) < cluster.barrier_version

    def missing(self, required: bool) -> list[str]:
        """The kinds that keep us from acting."""
        lists = self._cluster.lists
        unfinished = [kind for kind, state in lists.items() if not state.complete]
        return sorted([*unfinished, *(kind for kind in NEEDED if required and kind not in lists)])
