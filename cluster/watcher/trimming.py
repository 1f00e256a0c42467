"""Built-in objects as events, with nothing in them but what the model reads."""

import contextlib
import logging
from collections.abc import Iterator

from deadreckon.schemas.base import BadInput, Json
from deadreckon.schemas.kinds.registry import KINDS
from deadreckon.schemas.objects import trim

log = logging.getLogger(__name__)

_IDENTITY = ("name", "namespace", "uid", "resourceVersion")
_CHARGED = ("nodeName", "containers", "initContainers", "resources", "overhead", "hostNetwork")


class Trimmed:
    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._word = KINDS[kind].word

    def forget(self) -> None:
        pass

    def events(self, found: Json, *, deleted: bool) -> list[Json]:
        name = f"{self._word}.deleted" if deleted else f"{self._word}.observed"
        try:
            return [{"type": name, "data": trim(self._kind, found)}]
        except BadInput as error:
            log.warning("%s %s is read only in part: %s", self._kind, describe(found), error)
        for part in self._safe_parts(found):
            with contextlib.suppress(BadInput):
                return [{"type": name, "data": trim(self._kind, part)}]
        return []

    def _safe_parts(self, found: Json) -> Iterator[Json]:
        """Leaving an unreadable object out would delete it from the model, so keep what errs on the safe side."""
        metadata, spec = found.get("metadata") or {}, found.get("spec") or {}
        identity = {key: metadata.get(key) for key in _IDENTITY}
        if self._kind == "Pod":
            # Still charged to its node; without a schedulerName never placed, and without an owner never moved.
            status = {"phase": (found.get("status") or {}).get("phase")}
            for kept in (_CHARGED, _CHARGED[:1]):
                yield {"metadata": identity, "spec": {key: spec.get(key) for key in kept}, "status": status}
        closed: dict[str, Json] = {
            "Node": {"unschedulable": True},
            "PodDisruptionBudget": {"selector": {}},
            "PersistentVolume": {"nodeAffinity": {"required": {}}},
        }
        yield {"metadata": identity, "spec": closed.get(self._kind)}


def describe(found: Json) -> str:
    metadata = found.get("metadata") or {}
    return "/".join(str(metadata[key]) for key in ("namespace", "name") if metadata.get(key))
