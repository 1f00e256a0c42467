"""A NodePool manifest with its catalogue's types written out."""

from typing import NamedTuple

from deadreckon.schemas.base import Json
from deadreckon.schemas.limits import size_of
from deadreckon.schemas.pools.objects import NOT_IN_SPEC, CatalogueText, pool_event

# `kubectl apply` copies a manifest into an annotation, and those may have 256 KiB together.
_MOST_APPLIED_BYTES = 250 * 1024


class ExpandedPool(NamedTuple):
    manifest: Json
    # Its `pool.declared`.
    event: Json
    notes: list[str]


def expand(manifest: Json, catalogue: CatalogueText | None) -> ExpandedPool:
    """Raises BadInput, naming the field, or the catalogue's line."""
    stated = manifest["metadata"] if isinstance(manifest.get("metadata"), dict) else {}
    metadata = {key: stated[key] for key in ("name", "labels", "annotations") if key in stated}
    if isinstance(annotations := metadata.get("annotations"), dict):
        metadata["annotations"] = {key: text for key, text in annotations.items() if "last-applied" not in key}
    event = pool_event({"metadata": metadata, "spec": manifest.get("spec")}, catalogue)
    declared = event["data"]
    # The long list goes last.
    spec = {key: value for key, value in declared.items() if key not in (*NOT_IN_SPEC, "types") and value != []}
    expanded = {key: manifest[key] for key in ("apiVersion", "kind")}
    expanded |= {"metadata": metadata, "spec": spec | {"types": declared["types"]}}
    return ExpandedPool(expanded, event, declared.pop("notes", []))


def notes_on_size(manifest: Json) -> list[str]:
    is_large = size_of(manifest) > _MOST_APPLIED_BYTES
    return ["It is too large for a plain `kubectl apply`; add --server-side."] if is_large else []
