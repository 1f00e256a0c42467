"""Wakes the lines that a change in storage can help. Most changes use some up, and wake none."""

from collections.abc import Iterator

from typing_extensions import override

from deadreckon.core.inventory.charges import Thing, tag_for
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.state import State
from deadreckon.core.placement.volumes.claims import attach_tag, class_name, look_up, supply_tag
from deadreckon.core.placement.volumes.disks import disk_of
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.claim import CLAIM
from deadreckon.schemas.kinds.storage import ATTACHMENT, STORAGE_CAPACITY
from deadreckon.schemas.kinds.volume import VOLUME


def _has_only_shrunk(before: Json, now: Json) -> bool:
    if any(before[key] != now[key] for key in ("storageClass", "topology")):
        return False
    sizes = ((before[key], now[key]) for key in ("free", "largest"))
    return all(old == new or (old is not None and new is not None and new < old) for old, new in sizes)


class StorageWakes(Listener):
    def __init__(self, state: State) -> None:
        self._state = state

    @override
    def object_changed(self, kind: str, key: str, before: Json | None) -> None:
        if self._state.logic.binds_volumes:
            self._state.queue.wake_tagged(self._tags(kind, key, before, look_up(self._state.objects, kind, key)))

    def _tags(self, kind: str, key: str, before: Json | None, now: Json | None) -> Iterator[str]:
        objects = self._state.objects
        if kind == VOLUME.name:
            if now and "isFree" in now:
                yield supply_tag(class_name(now))
            if now and "claim" in now:
                yield tag_for(CLAIM.name, now["claim"][0])
            if before and "disk" in before and not (now and "disk" in now):
                yield attach_tag(before["disk"][0])
        elif kind == STORAGE_CAPACITY.name and now and not (before and _has_only_shrunk(before, now)):
            yield supply_tag(now["storageClass"])
        elif kind == ATTACHMENT.name and before:
            if (volume := look_up(objects, VOLUME.name, before["volume"])) and "disk" in volume:
                yield attach_tag(volume["disk"][0])
        elif kind == CLAIM.name and Thing(kind, key) in self._state.ledger.holders:
            old, new = disk_of(key, before, objects), disk_of(key, now, objects)
            if old and not (new and new.driver == old.driver):
                yield attach_tag(old.driver)
