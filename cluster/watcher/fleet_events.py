"""Fleet objects as `fleet.declared`, `fleet.refused` and `fleet.deleted`, each change once."""

from deadreckon.schemas.base import Json
from deadreckon.schemas.fleet_objects import fleet_event


class FleetEvents:
    def __init__(self) -> None:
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
        return [] if state == known else [fleet_event(found, deleted=deleted)]
