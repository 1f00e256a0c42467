"""Fleets and NodePools as the events that declare, refuse and delete them, each change once."""

from typing import Protocol

from deadreckon.schemas.base import Json


class ToEvent(Protocol):
    def __call__(self, found: Json, *, deleted: bool) -> Json: ...


class DeclaredEvents:
    def __init__(self, to_event: ToEvent) -> None:
        self._to_event = to_event
        # By UID. Each status that we write comes back as a change, and is no news.
        self._published: dict[str, tuple[int, bool]] = {}

    def forget(self) -> None:
        self._published.clear()

    def events(self, found: Json, *, deleted: bool) -> list[Json]:
        metadata = found["metadata"]
        state = (metadata.get("generation", 0), deleted or "deletionTimestamp" in metadata)
        known = self._published.pop(metadata["uid"], None)
        if not deleted:
            self._published[metadata["uid"]] = state
        return [] if state == known else [self._to_event(found, deleted=deleted)]
