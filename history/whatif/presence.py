"""Which pods, nodes and the objects that they use a history shows, event by event.

A real model reads the events, paused so that it decides nothing. So its rules for repeats, stale versions, namesakes,
tombstones and lists are the only ones.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, cast

from deadreckon.core.model import Model
from deadreckon.history.whatif.recorded_claims import key_of
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.claim import CLAIM
from deadreckon.schemas.kinds.metadata import DERIVED_UID
from deadreckon.schemas.kinds.pod_group import POD_GROUP
from deadreckon.schemas.kinds.registry import DEVICE_KINDS
from deadreckon.schemas.kinds.storage import STORAGE_KINDS
from deadreckon.schemas.kinds.volume import VOLUME
from deadreckon.schemas.stored.entry import Entry, Fact

# Besides pods and nodes. A rerun changes these, or adds to them.
FOLLOWED_KINDS = (CLAIM, VOLUME, *STORAGE_KINDS, *DEVICE_KINDS, POD_GROUP)

_PAUSE: Fact = {"type": "acting.paused", "data": {}}
KIND_OF_WORD = {"pod": "Pod", "node": "Node"} | {kind.word: kind.name for kind in FOLLOWED_KINDS}


class ObjectChange(NamedTuple):
    kind: str
    # None for a new object.
    before: Json | None
    # For a deletion, its last state.
    after: Json
    deleted: bool


class Presence:
    def __init__(self, model: Model) -> None:
        self._model = model
        # By kind, then by key.
        self._present: dict[str, dict[str, Json]] = {kind: {} for kind in KIND_OF_WORD.values()}
        self._pod_names: dict[str, str] = {}
        # The model forgot these with its history. They still ran, so they stay until an event says otherwise.
        self._forgotten: set[tuple[str, str]] = set()

    def admitted(self, entry: Entry) -> Iterator[Fact]:
        """The events that the model does not ignore as repeats. It has applied each by the time that it is yielded."""
        model = self._model
        for position, fact in enumerate(entry.events):
            # Lost history counts only as the first event of an entry.
            alone = replace(entry, events=[_PAUSE, fact, _PAUSE] if position else [fact, _PAUSE], behind=True)
            is_reset, sources = model.is_reset_by(alone), model.sources
            model.step(alone)
            if is_reset:
                self._forgotten = {(kind, name) for kind, present in self._present.items() for name in present}
                yield fact
            elif fact["type"] != "history.lost" and ("source" not in fact or model.sources != sources):
                yield fact

    def changes(self, fact: Fact) -> Iterator[ObjectChange]:
        """What this event, the last that the model applied, did to them."""
        word, _, verb = fact["type"].partition(".")
        data = fact["data"]
        if verb in ("observed", "deleted") and (kind := KIND_OF_WORD.get(word)):
            name = key_of(data)
            # The model deletes a pod by its UID, whatever name the event has.
            for each in dict.fromkeys((self._pod_names.get(data["uid"], name) if kind == "Pod" else name, name)):
                yield from self._compare(kind, each, data if verb == "deleted" else None)
        elif fact["type"] == "binding.rejected" and data.get("gone") and data["uid"] in self._pod_names:
            name = self._pod_names[data["uid"]]
            yield from self._compare("Pod", name, self._present["Pod"][name])
        elif fact["type"] == "list.ended" and (listed := data["kind"].partition(".")[0]) in self._present:
            for name in list(self._present[listed]):
                yield from self._compare(listed, name, None)

    def _compare(self, kind: str, name: str, deletion: Json | None) -> Iterator[ObjectChange]:
        known, current = self._present[kind].get(name), self._in_model(kind, name)
        if known and current is None and self._is_only_forgotten(kind, name, deletion):
            return
        self._forgotten.discard((kind, name))
        if known and (current is None or current["uid"] != known["uid"]):
            del self._present[kind][name]
            if kind == "Pod":
                del self._pod_names[known["uid"]]
            last = deletion if deletion and _identity(deletion) == _identity(known) else known
            yield ObjectChange(kind, known, last, True)
            known = None
        if current is not None and current != known:
            self._present[kind][name] = current
            if kind == "Pod":
                self._pod_names[current["uid"]] = name
            yield ObjectChange(kind, known, current, False)

    def _is_only_forgotten(self, kind: str, name: str, deletion: Json | None) -> bool:
        """Whether the model lacks this object for no other reason than its lost history."""
        state, uid = self._model.state, self._present[kind][name]["uid"]
        is_deleted = deletion is not None and (deletion["uid"] == uid or deletion["uid"].startswith(DERIVED_UID))
        has_other_name = kind == "Pod" and uid in state.pods
        return (kind, name) in self._forgotten and not (is_deleted or has_other_name or state.lists.complete(kind))

    def _in_model(self, kind: str, name: str) -> Json | None:
        state = self._model.state
        found = state.pods.by_name.get(name) if kind == "Pod" else state.objects[kind].get(name)
        return None if found is None else cast(Json, found.fact)


def _identity(found: Json) -> tuple[str, str, str]:
    return found.get("namespace", ""), found["name"], found["uid"]
