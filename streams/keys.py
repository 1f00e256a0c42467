"""What a record's key means: its cluster, or, on the topic of somebody else's watcher, often its object."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import orjson
from cachetools import LRUCache

from deadreckon.schemas.base import BadInput, quoted
from deadreckon.schemas.events import EVENTS, INPUT_TOPICS
from deadreckon.schemas.intake import Admitted
from deadreckon.schemas.names import DEFAULT_CLUSTER
from deadreckon.streams.connection import Connection
from deadreckon.streams.log import Record
from deadreckon.streams.records import to_journal

# Holds the key that a copy's original had.
ORIGINAL_KEY = "deadreckon-key"

# Keys that have each carried one object only: this many that spell out their object, or this many of any sort.
_ENOUGH_NAMING, _ENOUGH_OPAQUE = 2, 50
_MOST_KEYS_WATCHED = 10_000
# For one partition. Kubernetes supports 150,000 pods in a cluster.
_MOST_OBJECTS, _MOST_EMPTY_KEYS = 500_000, 10_000

Results = Sequence[Admitted | BadInput]


@dataclass(frozen=True)
class KeyRule:
    # For the records whose key is absent or ignored.
    cluster: str = DEFAULT_CLUSTER
    # On the extra topics only.
    is_ignored: bool = False

    def keyed(self, record: Record, *, is_extra: bool) -> Record:
        """With its cluster as its key. So a copy, or a dead letter, means the same to a worker with other settings."""
        if not record.key:
            return record if self.cluster == DEFAULT_CLUSTER else record._replace(key=self.cluster.encode())
        if is_extra and self.is_ignored:
            return record._replace(key=self.cluster.encode(), headers=[*record.headers, (ORIGINAL_KEY, record.key)])
        return record


def is_extra(connection: Connection, topic: str) -> bool:
    return topic not in map(connection.topic, INPUT_TOPICS)


def key_rule_for(connection: Connection, cluster: str, ignore_keys: bool) -> KeyRule:
    """A worker's."""
    if ignore_keys and not any(is_extra(connection, topic) for topic in connection.extra_topics):
        raise BadInput("--ignore-keys", "needs an --input-topic; on deadreckon's own topics the key is the cluster")
    return KeyRule(cluster, ignore_keys)


class _Identity(NamedTuple):
    # The first word of its event types.
    word: str
    namespace: str
    name: str
    uid: str

    def is_named_by(self, key: bytes) -> bool:
        before, name, after = key.rpartition(self.name.encode())
        return bool(name and not before[-1:].isalnum() and not after[:1].isalnum()) or key.endswith(self.uid.encode())


def _only_object(results: Results) -> tuple[Admitted, _Identity] | None:
    event = to_journal(results[0]) if len(results) == 1 else None
    if event is None or not EVENTS[event.fact["type"]].kind:
        return None
    data, word = event.fact["data"], event.fact["type"].partition(".")[0]
    return event, _Identity(word, data.get("namespace", ""), data["name"], data["uid"])


class KeyEvidence(Enum):
    """Whether a key that would be taken for a cluster is the record's own object."""

    NONE = auto()
    # A cluster may be named like one of its nodes, as minikube is.
    POSSIBLE = auto()
    CERTAIN = auto()


def evidence_in(key: bytes | None, results: Results) -> KeyEvidence:
    event = to_journal(results[0]) if len(results) == 1 else None
    if not key or event is None or event.cluster.encode() != key:
        return KeyEvidence.NONE
    data, word = event.fact["data"], event.fact["type"].partition(".")[0]
    if not (EVENTS[event.fact["type"]].kind or word == "fleet") or "name" not in data:
        return KeyEvidence.NONE
    namespace, name, uid = data.get("namespace", ""), data["name"], data.get("uid") or data["name"]
    # Clusters are often identified by the UID of their kube-system.
    is_uid = event.cluster == uid != name and word != "namespace"
    if is_uid or (namespace and f"/{event.cluster}".endswith(f"/{namespace}/{name}")):
        return KeyEvidence.CERTAIN
    return KeyEvidence.POSSIBLE if _Identity(word, namespace, name, uid).is_named_by(key) else KeyEvidence.NONE


class KeySurvey:
    """Notices a producer that keys by object, which makes every object a cluster of its own."""

    def __init__(self) -> None:
        # Keys that have carried one object only, and those that have carried more.
        self._single: dict[bytes, tuple[str, ...]] = {}
        self._shared: set[bytes] = set()
        # Those of `_single` that spell out their object, in order.
        self._naming: dict[bytes, None] = {}

    def add(self, key: bytes | None, results: Results) -> None:
        if not key or key in self._shared or not any(map(to_journal, results)):
            return
        if key not in self._single and len(self._single) + len(self._shared) >= _MOST_KEYS_WATCHED:
            return
        if only := _only_object(results):
            event, identity = only
            if event.cluster.encode() != key:
                return
            # Without the UID: a pod that is made again keeps its name, and so its key.
            if self._single.setdefault(key, identity[:3]) == identity[:3]:
                if identity.is_named_by(key):
                    self._naming[key] = None
                return
        self._shared.add(key)
        self._single.pop(key, None)
        self._naming.pop(key, None)

    def finding(self) -> str:
        """Empty unless the keys look like objects."""
        if len(self._naming) < _ENOUGH_NAMING and len(self._single) < _ENOUGH_OPAQUE:
            return ""
        first, second, *_ = self._naming if len(self._naming) >= _ENOUGH_NAMING else self._single
        examples = " and ".join(quoted(key.decode()) for key in (first, second))
        return f"keys such as {examples} look like objects, and each key is read as a cluster of its own"


class ObjectsByKey:
    """What each key of one partition last stood for, so that its tombstone can delete that object."""

    def __init__(self) -> None:
        self._objects: LRUCache[bytes, tuple[str, _Identity]] = LRUCache(_MOST_OBJECTS)
        # Keys whose last record left nothing to delete.
        self._empty: LRUCache[bytes, None] = LRUCache(_MOST_EMPTY_KEYS)

    def add(self, key: bytes | None, results: Results) -> None:
        if not key or (results and not any(map(to_journal, results))):
            return
        only = _only_object(results)
        # Pods may be keyed by their node or their namespace. Then a tombstone says nothing of the last one.
        if only and only[0].fact["type"].endswith(".observed") and only[1].is_named_by(key):
            self._objects[key] = only[0].cluster, only[1]
        else:
            self._objects.pop(key, None)
            self._empty[key] = None

    def knows(self, key: bytes | None) -> bool:
        return not key or key in self._objects or key in self._empty

    def deletion(self, tombstone: Record) -> Record | None:
        """The tombstone with the event that it stands for as its value. None if it deletes nothing that we know."""
        if not tombstone.key or tombstone.key not in self._objects:
            return None
        cluster, (word, namespace, name, uid) = self._objects.pop(tombstone.key)
        self._empty[tombstone.key] = None
        data = {"metadata": {"namespace": namespace, "name": name, "uid": uid}}
        return tombstone._replace(value=orjson.dumps({"type": f"{word}.deleted", "cluster": cluster, "data": data}))
