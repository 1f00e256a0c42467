"""The kinds that a file's pods need, and of which it has none. Without a word, those pods would seem not to fit."""

from collections.abc import Iterator, Sequence

from deadreckon.core import words
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.pod_gang import KUEUE
from deadreckon.schemas.kinds.registry import KINDS
from deadreckon.schemas.stored.entry import Fact


def lacking_kinds(facts: Sequence[Fact]) -> Iterator[str]:
    """A sentence, if any is lacking."""
    listed = {fact["data"]["kind"].partition(".")[0] for fact in facts if fact["type"] == "list.ended"}
    types = {fact["type"] for fact in facts}
    needed = {name for fact in facts for name in _needed_by(fact["type"], fact["data"])} - listed
    if lacking := [
        kind.plural for name, kind in KINDS.items() if name in needed and f"{kind.word}.observed" not in types
    ]:
        yield (
            f"The source has no {words.listed(lacking, most=len(lacking))}, so the pods that need them can be neither "
            "placed nor moved. If the cluster has some, add them to `kubectl get`."
        )


def _needed_by(event_type: str, data: Json) -> Iterator[str]:
    if event_type == "pvc.observed" and not data["volume"] and data.get("traits", {}).get("storageClass"):
        yield "StorageClass"
    elif event_type == "pod.observed" and data["phase"] not in ("Succeeded", "Failed"):
        shape = data["shape"]
        for use in shape.get("deviceClaims", ()):
            yield from ("DeviceClass", "ResourceSlice", "ResourceClaim")
            yield from ["ResourceClaimTemplate"] if "template" in use else ()
        if "gang" in shape and shape["gang"]["api"] != KUEUE:
            yield "PodGroup"
