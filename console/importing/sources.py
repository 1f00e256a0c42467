"""Finds the objects in files, folders and lists, and tells what each is."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from deadreckon.console.importing.fields import FieldPath, Fields, SourceObject
from deadreckon.history.documents import Document, read_documents
from deadreckon.history.folders import files_at
from deadreckon.history.notes import SourceNotes
from deadreckon.history.text import printable_path
from deadreckon.schemas.base import Json

Form = Literal["agones", "autoscaler", "maestro", "maestro 9", "karpenter", "other"]

_FORMS: dict[tuple[str, str], Form] = {
    ("agones.dev", "Fleet"): "agones",
    ("autoscaling.agones.dev", "FleetAutoscaler"): "autoscaler",
    ("karpenter.sh", "NodePool"): "karpenter",
}


class FoundObject(NamedTuple):
    form: Form
    # With its group, as in `GameServer.agones.dev`. Empty for what is no Kubernetes object.
    kind: str
    fields: Fields


def objects_in(paths: Iterable[str], notes: SourceNotes) -> Iterator[FoundObject]:
    for path in paths:
        with files_at(path, notes) as files:
            for file in files:
                for document in read_documents(file.open()):
                    document.check_depth()
                    yield from _objects(document, document.value, (), {})


def _objects(document: Document, value: object, path: FieldPath, implied: Json) -> Iterator[FoundObject]:
    """`implied` is the kind and version of a list's items, which the API server leaves out of them."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _objects(document, item, (*path, index), implied)
        return
    found = implied | value if isinstance(value, dict) else {}
    kind = str(found.get("kind") or "")
    if kind.endswith("List") and isinstance(found.get("items") or [], list):
        of_items = {"kind": kind.removesuffix("List"), "apiVersion": found.get("apiVersion")} if kind != "List" else {}
        yield from _objects(document, found.get("items") or [], (*path, "items"), of_items)
    elif found.keys() in ({"scheduler"}, {"schedulers"}):
        # An answer of Maestro's API.
        [(key, inner)] = found.items()
        yield from _objects(document, inner, (*path, key), {})
    elif kind:
        yield _kubernetes_object(document, found, path, kind)
    else:
        yield _without_kind(document, found, path)


def _kubernetes_object(document: Document, found: Json, path: FieldPath, kind: str) -> FoundObject:
    group = str(found.get("apiVersion") or "").rpartition("/")[0]
    if not found.get("apiVersion") and kind.startswith("Fleet"):
        raise document.fault_at(path, f"{printable_path(kind)}: apiVersion: is required")
    metadata = found["metadata"] if isinstance(found.get("metadata"), dict) else {}
    name = "/".join(str(metadata[key]) for key in ("namespace", "name") if metadata.get(key))
    fields = Fields(SourceObject(document, path, printable_path(f"{kind} {name}".strip())), found)
    return FoundObject(_FORMS.get((group, kind), "other"), f"{kind}.{group}".strip("."), fields)


def _without_kind(document: Document, found: Json, path: FieldPath) -> FoundObject:
    form: Form = "other"
    if "name" in found and not found.keys().isdisjoint(("game", "portRange", "port_range", "maxSurge", "max_surge")):
        is_flat = "spec" not in found and ("containers" in found or "image" in found)
        form = "maestro 9" if is_flat else "maestro"
    elif "name" in found and isinstance(found.get("spec"), dict) and "containers" in found["spec"]:
        form = "maestro"
    title = f"the document at line {document.line}" if form == "other" else printable_path(f"scheduler {found['name']}")
    return FoundObject(form, "", Fields(SourceObject(document, path, title), found, is_protobuf=form == "maestro"))
