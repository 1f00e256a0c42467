"""The events in a JSON document, however its producer wrapped them. Nothing here validates an event, or raises."""

from collections.abc import Callable, Container, Iterator
from typing import NamedTuple, TypeGuard

from deadreckon.schemas.base import BadInput, Json, quoted
from deadreckon.schemas.events import EVENTS
from deadreckon.schemas.fleet_objects import FLEET_API_VERSION, fleet_event
from deadreckon.schemas.foreign_types import KNATIVE_CHANGES, is_foreign
from deadreckon.schemas.heartbeats import HEARTBEAT_KIND
from deadreckon.schemas.kinds.recognition import api_version_of, kind_by_fields, kind_meant_by
from deadreckon.schemas.kinds.registry import KINDS
from deadreckon.schemas.pools.declaration import POOL_KIND
from deadreckon.schemas.pools.objects import POOL_API_VERSION, is_karpenters, pool_event

# Told the kind of each object that is skipped, in a form that is safe to print.
OnSkipped = Callable[[str], None] | None

_WATCH_CHANGES = {"ADDED": "observed", "MODIFIED": "observed", "DELETED": "deleted", "BOOKMARK": "", "ERROR": ""}
# kube-scheduler-simulator's: the changes that its recorder writes, and the arrays of its export.
_RECORDED_CHANGES = {"Add": "observed", "Update": "observed", "Delete": "deleted"}
_EXPORTED_KINDS = {
    "namespaces": "Namespace",
    "nodes": "Node",
    "pvs": "PersistentVolume",
    "pvcs": "PersistentVolumeClaim",
    "pods": "Pod",
    "storageClasses": "StorageClass",
    "priorityClasses": "PriorityClass",
}
_API_VERSIONS = {name: ("v1", *kind.api_versions) for name, kind in KINDS.items()}
_API_VERSIONS |= {"Fleet": (FLEET_API_VERSION,), POOL_KIND: (POOL_API_VERSION,)}
_API_VERSIONS |= {api.kind: api.versions for kind in KINDS.values() for api in kind.apis if api.kind != kind.name}
_WORDS = {name: kind.word for kind in KINDS.values() for name in (kind.name, *(api.kind for api in kind.apis))}
_OF_SEVERAL_APIS = {api.kind for kind in KINDS.values() for api in kind.apis}


class Unreadable(NamedTuple):
    """Stands where an event would, for `admit` to refuse."""

    part: object
    error: BadInput


def unwrap(document: object, on_skipped: OnSkipped = None) -> Iterator[object]:
    """The events in a JSON document: an event, an array, a watch event, a Kubernetes object or a list of them.

    Objects of kinds that we do not read are skipped. Anything else is passed on, for `admit` to refuse.
    """
    if isinstance(document, list):
        for item in document:
            if _is_bare_event(item):
                yield item
            else:
                yield from unwrap(item, on_skipped)
    elif not isinstance(document, dict):
        yield document
    elif _is_envelope(document):
        yield from _enveloped_events(document, on_skipped)
    elif is_watch_event(document):
        yield from _watched_events(document, on_skipped)
    elif "type" in document and "kind" not in document and isinstance(document.get("object"), dict):
        changes = ", ".join(_WATCH_CHANGES)
        yield Unreadable(document, BadInput("type", f"{quoted(document['type'])} is not one of a watch's: {changes}"))
    elif isinstance(document.get("kind"), str) or ("metadata" in document and "type" not in document):
        yield from _object_events(document, "observed", on_skipped)
    elif _is_one_of(document.get("event"), _RECORDED_CHANGES) and "resource" in document:
        for event in _object_events(document["resource"], _RECORDED_CHANGES[document["event"]], on_skipped):
            yield {**event, "time": document.get("time")} if isinstance(event, dict) else event
    elif _is_simulator_export(document):
        for key, kind in _EXPORTED_KINDS.items():
            for item in document.get(key) or ():
                yield from _object_events(item, "observed", on_skipped, kind)
        if document.get("schedulerConfig") and on_skipped:
            on_skipped("KubeSchedulerConfiguration")
    else:
        yield document


def _is_bare_event(found: object) -> bool:
    """One of ours with nothing to unwrap, as nearly all are."""
    return (
        isinstance(found, dict)
        and "kind" not in found
        and isinstance(data := found.get("data"), dict)
        and "type" not in data
        and isinstance(name := found.get("type"), str)
        and name in EVENTS
    )


def is_watch_event(found: object) -> TypeGuard[Json]:
    if not isinstance(found, dict):
        return False
    return _is_one_of(found.get("type"), _WATCH_CHANGES) and ("object" in found or "raw_object" in found)


def _is_envelope(document: Json) -> bool:
    if document.get("kind") in (None, HEARTBEAT_KIND):
        return "data" in document
    # Knative repeats the object's kind as an attribute.
    return "specversion" in document and "type" in document and "metadata" not in document


def _enveloped_events(envelope: Json, on_skipped: OnSkipped) -> Iterator[object]:
    name, data = envelope.get("type"), envelope.get("data")
    if _is_one_of(name, KNATIVE_CHANGES) and isinstance(data, dict):
        events = _object_events(data, KNATIVE_CHANGES[envelope["type"]], on_skipped)
    elif is_watch_event(data) and (is_foreign(name) or (_is_one_of(name, EVENTS) and EVENTS[envelope["type"]].kind)):
        if name in EVENTS and envelope["type"].endswith(".deleted") and data["type"] != "DELETED":
            problem = f"{name} contradicts its watch event, which is {data['type']}; send the object alone as data"
            yield Unreadable(envelope, BadInput("type", problem))
            return
        events = _watched_events(data, on_skipped)
    else:
        yield envelope
        return
    attributes = {key: envelope[key] for key in ("cluster", "time") if key in envelope}
    for event in events:
        yield event | attributes if isinstance(event, dict) else event


def _watched_events(watched: Json, on_skipped: OnSkipped) -> Iterator[object]:
    if change := _WATCH_CHANGES[watched["type"]]:
        # The Python client keeps the server's JSON beside its own model, which is often written as mere text.
        yield from _object_events(watched.get("raw_object") or watched.get("object"), change, on_skipped)


def _is_one_of(value: object, names: Container[str]) -> bool:
    return isinstance(value, str) and value in names


def _is_simulator_export(document: Json) -> bool:
    arrays = (document.get(key) for key in _EXPORTED_KINDS)
    return "pods" in document and "nodes" in document and all(isinstance(each, list | None) for each in arrays)


def _object_events(found: object, change: str, on_skipped: OnSkipped, listed_kind: str = "") -> Iterator[object]:
    if not isinstance(found, dict):
        yield found
        return
    kind = found.get("kind") or listed_kind or ("List" if "items" in found else kind_by_fields(found))
    version = api_version_of(found)
    if kind == POOL_KIND and version is None and is_karpenters(found):
        version = "karpenter.sh/v1"
    if not kind or not isinstance(kind, str):
        yield Unreadable(found, BadInput("kind", f"should be text, not {quoted(kind)}" if kind else "is required"))
    elif kind in _API_VERSIONS and (version is None or version in _API_VERSIONS[kind]):
        yield {"type": f"{_WORDS[kind]}.{change}", "data": found} if kind in _WORDS else _own(kind, found, change)
    elif meant := kind_meant_by(kind, found):
        yield Unreadable(found, BadInput("kind", f"{quoted(kind)} is not a kind; did you mean {meant}?"))
    elif kind.endswith("List") and isinstance(items := found.get("items") or [], list):
        is_of_one_api = version and kind.removesuffix("List") in _OF_SEVERAL_APIS
        for item in items:
            # The items of an API server's list do not say which API they are of.
            stated = {"apiVersion": version, **item} if is_of_one_api and isinstance(item, dict) else item
            yield from _object_events(stated, change, on_skipped, kind.removesuffix("List"))
    elif kind.endswith("List") and kind.removesuffix("List") in ("", *_API_VERSIONS):
        yield Unreadable(found, BadInput("items", "should be a list"))
    elif on_skipped:
        # Another project's kind may have the name of one of ours, as Agones' Fleet and Longhorn's Node do.
        name = f"{kind} of {version}" if kind in _API_VERSIONS else kind
        on_skipped(name if name.isprintable() and len(name) < 100 else quoted(name))


def _own(kind: str, found: Json, change: str) -> object:
    try:
        if kind == POOL_KIND:
            return pool_event(found, deleted=change == "deleted")
        return fleet_event(found, deleted=change == "deleted")
    except BadInput as error:
        return Unreadable(found, error)
