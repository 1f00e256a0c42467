"""Objects of a declared kind as events, with nothing in them but what the model reads."""

import contextlib
import logging

from deadreckon.schemas.base import BadInput, Json
from deadreckon.schemas.kinds.kind import Kind
from deadreckon.schemas.objects import trim

log = logging.getLogger(__name__)

_IDENTITY = ("name", "namespace", "uid", "resourceVersion")


class Trimmed:
    def __init__(self, kind: Kind) -> None:
        self._kind = kind

    def forget(self) -> None:
        pass

    def events(self, found: Json, *, deleted: bool) -> list[Json]:
        name = f"{self._kind.word}.deleted" if deleted else f"{self._kind.word}.observed"
        try:
            return [{"type": name, "data": trim(self._kind.name, found)}]
        except BadInput as error:
            log.warning("%s %s is read only in part: %s", self._kind.name, describe(found), error)
        for stand_in in self._stand_ins(found):
            with contextlib.suppress(BadInput):
                return [{"type": name, "data": trim(self._kind.name, stand_in)}]
        return []

    def _stand_ins(self, found: Json) -> list[Json]:
        """Leaving an unreadable object out would delete it from the model, so keep what errs on the safe side."""
        metadata = found.get("metadata") or {}
        identity = {key: metadata.get(key) for key in _IDENTITY}
        return [
            {**stand_in, "metadata": {**stand_in.get("metadata", {}), **identity}}
            for stand_in in self._kind.stand_ins(found)
        ]


def describe(found: Json) -> str:
    metadata = found.get("metadata") or {}
    return "/".join(str(metadata[key]) for key in ("namespace", "name") if metadata.get(key))
