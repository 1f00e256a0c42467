"""From what a caller hands over to valid, trimmed events, as `deadreckon send` makes them."""

import uuid
from collections.abc import Iterable, Mapping
from typing import Any

import orjson

from deadreckon.api.errors import InvalidInput, WatchFailed, public_errors
from deadreckon.console.cli.commands.send import event_to_send
from deadreckon.schemas.base import Json, quoted
from deadreckon.schemas.events import EVENTS, LISTED_KINDS
from deadreckon.schemas.fleet_objects import MANIFEST_SOURCE
from deadreckon.schemas.intake import admit, unwrap
from deadreckon.schemas.kinds.registry import KINDS
from deadreckon.schemas.unwrapping import is_watch_event

# An event, a watch event, a Kubernetes object, or a Kubernetes list.
Document = Mapping[str, Any]
_OWN_KINDS = {"fleet": "Fleet", "pool": "NodePool"}


def events_in(documents: Iterable[Document], cluster: str, *, takes_manifests: bool = False) -> list[Json]:
    def refuse(kind: str) -> None:
        raise InvalidInput("kind", f"{kind} is not read; send only {', '.join(LISTED_KINDS)}")

    events = []
    with public_errors():
        event: Any
        _refuse_watch_errors(given := _as_json(list(documents)))
        for event in unwrap(given, refuse):
            admitted = admit(event, cluster)
            if admitted.cluster != cluster:
                raise InvalidInput("cluster", f"is {quoted(admitted.cluster)}, but this sends to {quoted(cluster)}")
            if event.get("source") == MANIFEST_SOURCE and not takes_manifests:
                # Its env values would reach Kafka, and it would displace the Fleet that is applied in Kubernetes.
                raise InvalidInput("", "a Fleet manifest is not sent: apply it with kubectl, or write fleet.declared")
            events.append(event_to_send(event, admitted))
    return events


def list_of(
    kind: str, objects: Iterable[Document], resource_version: str, cluster: str, heartbeats: bool = False
) -> list[Json]:
    """The objects between their markers."""
    if kind not in LISTED_KINDS:
        raise InvalidInput("kind", f"{quoted(kind)} is not one of {', '.join(LISTED_KINDS)}")
    marker: Json = {"kind": kind, "list": uuid.uuid4().hex, "resourceVersion": resource_version}
    kind = kind.partition(".")[0]
    events = events_in([{"kind": f"{kind}List", "items": list(objects)}], cluster)
    for event in events:
        # The events of fleets and pools carry no object, so they have no kind and take no tag.
        if (found := EVENTS[event["type"]].kind or _OWN_KINDS[event["type"].partition(".")[0]]) != kind:
            raise InvalidInput("objects", f"a list of the kind {kind} cannot hold a {found}")
        if kind in KINDS:
            event["data"]["list"] = marker["list"]
    if kind in KINDS:
        marker["tagged"] = True
    if heartbeats:
        marker["heartbeats"] = True
    start, end = events_in([{"type": f"list.{edge}", "data": marker} for edge in ("started", "ended")], cluster)
    return [start, *events, end]


def _refuse_watch_errors(document: object) -> None:
    if isinstance(document, list):
        for item in document:
            _refuse_watch_errors(item)
    elif is_watch_event(document) and document["type"] == "ERROR":
        status = document.get("raw_object") or document.get("object")
        cause = f"{status.get('code', '')} {status.get('message', '')}".strip() if isinstance(status, dict) else status
        remedy = "list again, send that with send_list, and watch from its resourceVersion"
        raise WatchFailed("", f"the watch ended with the error {quoted(cause)}; {remedy}")
    elif isinstance(document, dict):
        _refuse_watch_errors(document.get("data"))


def _as_json(documents: list[Document]) -> object:
    """What a worker will read: times become text, and nothing is shared with the caller."""

    def as_dict(value: object) -> dict[Any, Any]:
        if not isinstance(value, Mapping):
            raise TypeError
        return dict(value)

    try:
        return orjson.loads(orjson.dumps(documents, as_dict))
    except orjson.JSONEncodeError as error:
        raise InvalidInput("", f"an event must be JSON data, such as a model's to_dict(): {error}") from None
