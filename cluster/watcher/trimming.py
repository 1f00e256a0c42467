"""Objects of a declared kind as events, with nothing in them but what the model reads."""

import contextlib
import logging
from collections.abc import Callable

from deadreckon.schemas.base import BadInput, Json
from deadreckon.schemas.kinds.kind import Kind
from deadreckon.schemas.objects import stand_in, trim

log = logging.getLogger(__name__)


class Trimmed:
    def __init__(self, kind: Kind, on_observed: Callable[[Json], None] | None = None) -> None:
        self._kind = kind
        self._on_observed = on_observed

    def forget(self) -> None:
        pass

    def events(self, found: Json, *, deleted: bool) -> list[Json]:
        name = f"{self._kind.word}.deleted" if deleted else f"{self._kind.word}.observed"
        if self._on_observed and not deleted:
            self._on_observed(found)
        try:
            return [{"type": name, "data": trim(self._kind.name, found)}]
        except BadInput as error:
            log.warning("%s %s is read only in part: %s", self._kind.name, describe(found), error)
        with contextlib.suppress(BadInput):
            return [{"type": name, "data": stand_in(self._kind.name, found)}]
        return []


class TrimmedSpecs(Trimmed):
    """For a kind whose status we do not read: a change of that alone is not published."""

    def __init__(self, kind: Kind) -> None:
        super().__init__(kind)
        # By UID. A deletion that has to wait raises the generation too.
        self._generations: dict[str, object] = {}

    def forget(self) -> None:
        self._generations.clear()

    def events(self, found: Json, *, deleted: bool) -> list[Json]:
        uid, generation = found["metadata"]["uid"], found["metadata"].get("generation")
        known = self._generations.pop(uid, None)
        if not deleted:
            self._generations[uid] = generation
        return [] if generation and generation == known and not deleted else super().events(found, deleted=deleted)


def describe(found: Json) -> str:
    metadata = found.get("metadata") or {}
    return "/".join(str(metadata[key]) for key in ("namespace", "name") if metadata.get(key))
