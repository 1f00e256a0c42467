"""Sanitised dumps, in which one placeholder has replaced every UID. The model would take those objects for one."""

from deadreckon.history.notes import SourceNotes
from deadreckon.schemas.base import Json
from deadreckon.schemas.events import EVENTS
from deadreckon.schemas.intake import Admitted, admit
from deadreckon.schemas.python_client import in_api_spelling

_NOTE = "Different objects share a UID, as in a sanitised dump, so they are told apart by their names."


class SharedUids:
    """The first object keeps a UID. Others with the same lose it, and so go by their names as manifests do."""

    def __init__(self, notes: SourceNotes) -> None:
        self._notes = notes
        # By cluster, kind and UID: the namespace and the name.
        self._holders: dict[tuple[str, str, str], tuple[str, str]] = {}

    def told_apart(self, event: Json, admitted: Admitted) -> tuple[Json, Admitted]:
        kind, fact = EVENTS[event["type"]].kind, admitted.fact["data"]
        if not kind:
            return event, admitted
        cluster, namespace = admitted.cluster, fact.get("namespace", "")
        own_is_taken = self._is_taken(cluster, namespace, kind, fact["name"], fact["uid"])
        # A mirror pod's owner is its node, which is in no namespace.
        owner = fact.get("owner") if kind == "Pod" else None
        owners_is_taken = owner and owner[0] != "Node" and self._is_taken(cluster, namespace, *owner)
        if not (own_is_taken or owners_is_taken):
            return event, admitted
        self._notes.add(_NOTE)
        data = in_api_spelling(event["data"])
        metadata = dict(data["metadata"])
        if own_is_taken:
            metadata["uid"] = ""
        if owners_is_taken:
            metadata["ownerReferences"] = [{**each, "uid": ""} for each in metadata["ownerReferences"]]
        event = {**event, "data": {**data, "metadata": metadata}}
        return event, admit(event, cluster)

    def _is_taken(self, cluster: str, namespace: str, kind: str, name: str, uid: str) -> bool:
        return self._holders.setdefault((cluster, kind, uid), (namespace, name)) != (namespace, name)
