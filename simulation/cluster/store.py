"""The simulated cluster's truth: every object, and the recent changes that watches are served from.

A stored object is never changed in place. A write stores a new one that shares the parts it left alone.
"""

from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile

from deadreckon.schemas.base import SECOND, Json, format_time

Key = tuple[str, str]

_HISTORY = 10_000


@dataclass(frozen=True, slots=True)
class Change:
    kind: str
    version: int
    old: Json | None
    # For a deletion, the object's last state.
    new: Json
    deleted: bool
    # What an API client asked for, such as "bind" or "evict". Empty for the cluster's own doing.
    request: str


def key_of(found: Json) -> Key:
    return found["metadata"].get("namespace", ""), found["metadata"]["name"]


def merged(target: object, patch: Json) -> Json:
    """A JSON merge patch (RFC 7386) applied to a copy."""
    result = dict(target) if isinstance(target, dict) else {}
    for field, value in patch.items():
        if value is None:
            result.pop(field, None)
        else:
            result[field] = merged(result.get(field), value) if isinstance(value, dict) else value
    return result


class ObjectStore:
    def __init__(self, now: Callable[[], int]) -> None:
        self._now = now
        self._objects: defaultdict[str, dict[Key, Json]] = defaultdict(dict)
        self._observers: defaultdict[str, list[Callable[[Change], None]]] = defaultdict(list)
        self._history: deque[Change] = deque()
        self.version = 1
        # A watch or a page token from before this version is answered 410.
        self.compacted = 0

    def timestamp(self, seconds_ago: int = 0) -> str:
        return format_time((self._now() // SECOND - seconds_ago) * SECOND)

    def get(self, kind: str, key: Key) -> Json | None:
        return self._objects[kind].get(key)

    def current(self, found: Json) -> Json | None:
        """The same object as it is now. None once it is gone, also when another has taken its name."""
        latest = self.get(found["kind"], key_of(found))
        return latest if latest and latest["metadata"]["uid"] == found["metadata"]["uid"] else None

    def all(self, kind: str) -> list[Json]:
        return list(self._objects[kind].values())

    def observe(self, kind: str, observer: Callable[[Change], None], first: bool = False) -> None:
        """Called within the write, so an observer must leave its own writes for later."""
        self._observers[kind].insert(0 if first else len(self._observers[kind]), observer)

    def forget(self, kind: str, observer: Callable[[Change], None]) -> None:
        self._observers[kind].remove(observer)

    def create(self, manifest: Json, request: str = "", age: int = 0) -> Json:
        """`age` is in seconds, for what was there before the run began."""
        identity = {"uid": f"uid-{self.version + 1}", "creationTimestamp": self.timestamp(age), "generation": 1}
        return self._write(None, merged(manifest, {"metadata": identity}), False, request)

    def replace(self, new: Json, request: str = "") -> Json:
        old = self._objects[new["kind"]][key_of(new)]
        if new == old:
            return old
        if new["kind"] != "Pod" and new.get("spec") != old.get("spec"):
            new = merged(new, {"metadata": {"generation": old["metadata"]["generation"] + 1}})
        return self._write(old, new, False, request)

    def patch(self, found: Json, patch: Json, request: str = "") -> Json | None:
        """Does nothing when the object is gone."""
        latest = self.current(found)
        return latest and self.replace(merged(latest, patch), request)

    def remove(self, found: Json, request: str = "") -> None:
        if latest := self.current(found):
            self._write(latest, latest, True, request)

    def changes_after(self, kind: str, version: int) -> list[Change]:
        newer = takewhile(lambda change: change.version > version, reversed(self._history))
        return [change for change in newer if change.kind == kind][::-1]

    def compact(self) -> None:
        self._history.clear()
        self.compacted = self.version

    def _write(self, old: Json | None, new: Json, deleted: bool, request: str) -> Json:
        self.version += 1
        kind = new["kind"]
        new = {**new, "metadata": {**new["metadata"], "resourceVersion": str(self.version)}}
        if deleted:
            del self._objects[kind][key_of(new)]
        else:
            self._objects[kind][key_of(new)] = new
        change = Change(kind, self.version, old, new, deleted, request)
        self._history.append(change)
        if len(self._history) > _HISTORY:
            self.compacted = self._history.popleft().version
        for observer in tuple(self._observers[kind]):
            observer(change)
        return new
