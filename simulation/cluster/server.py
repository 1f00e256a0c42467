"""The API server's answers, as a real 1.34 server gives them. Each request is applied at once and whole.

Like the real one it checks next to nothing on a bind: not the node's capacity, its taints, or that it exists.
"""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.registry import KINDS
from deadreckon.simulation.cluster import claims, reading
from deadreckon.simulation.cluster.patches import BadPatch, patched
from deadreckon.simulation.cluster.store import Key, ObjectStore, key_of, merged

Answer = tuple[int, Json]

# Each kind that is served, by its plural.
_SERVED = {
    **{kind.plural: kind.name for kind in KINDS.values() if not kind.apis},
    "events": "Event",
    "leases": "Lease",
    "controllerrevisions": "ControllerRevision",
    "fleets": "Fleet",
    "nodepools": "NodePool",
    "podgroups": "PodGroup",
}
_PATH = re.compile(
    r"/(?:api|apis/[^/]+)/[^/]+(?:/namespaces/(?P<namespace>[^/]+)(?=/))?/(?P<plural>[^/]+)"
    r"(?:/(?P<name>[^/]+)(?:/(?P<part>[^/]+))?)?"
)
_ROOM = re.compile(r"/apis/deadreckon\.io/[^/]+/namespaces/[^/]+/rooms/[^/]+")
_REASONS = {400: "BadRequest", 404: "NotFound", 409: "Conflict", 410: "Expired", 422: "Invalid", 429: "TooManyRequests"}
_CREATED: Answer = 201, {"kind": "Status", "apiVersion": "v1", "status": "Success", "code": 201}
_OPEN_LISTS = 64
_UNKNOWN_PATH = "the server could not find the requested resource"


class StatusError(Exception):
    def __init__(self, code: int, message: str, reason: str = "", **more: object) -> None:
        status = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": message, "code": code}
        self.answer: Answer = code, {**status, "reason": reason or _REASONS.get(code, "InternalError"), **more}


@lru_cache(maxsize=1024)
def route(path: str) -> tuple[str, Key, str]:
    """The kind, the namespace and name (either may be empty), and the subresource."""
    found = _PATH.fullmatch(path)
    if not found or found["plural"] not in _SERVED:
        raise StatusError(404, _UNKNOWN_PATH)
    key = unquote(found["namespace"] or ""), unquote(found["name"] or "")
    return _SERVED[found["plural"]], key, found["part"] or ""


def wanted_by(namespace: str, params: Mapping[str, Any]) -> Callable[[Json], bool]:
    """The filter of a list or a watch. Selectors are equalities, or a label's presence."""
    fields = [term.split("=") for term in params.get("fieldSelector", "").split(",") if term]
    labels = [term.partition("=") for term in params.get("labelSelector", "").split(",") if term]

    def wanted(found: Json) -> bool:
        has = reading.labels(found)
        return (
            namespace in ("", key_of(found)[0])
            and all(found[path.split(".")[0]].get(path.split(".")[1], "") == value for path, value in fields)
            and all(key in has and (not equals or has[key] == value) for key, equals, value in labels)
        )

    return wanted


class Server:
    def __init__(self, store: ObjectStore) -> None:
        self._store = store
        # The server may return fewer items than asked for; small pages let a small cluster test paging.
        self.page_size = 500
        # The one API of PodGroups that is installed, if any.
        self.pod_group_api = ""
        self._lists: dict[str, tuple[int, list[Json]]] = {}
        self._pages = 0

    def handle(
        self, method: str, path: str, body: Any = None, params: Mapping[str, Any] | None = None, content_type: str = ""
    ) -> Answer:
        # Nothing reads a Room back, so none is kept.
        if method == "PATCH" and _ROOM.fullmatch(path):
            return 200, body
        try:
            kind, key, part = route(path)
            if kind == "PodGroup" and not path.startswith(f"/apis/{self.pod_group_api}/"):
                raise StatusError(404, _UNKNOWN_PATH)
            if method == "GET" and not key[1]:
                return self._list(kind, key[0], params or {})
            if method == "POST" and not key[1]:
                return self._create(kind, key[0], body)
            found = self._store.get(kind, key)
            if found is None:
                raise StatusError(404, f'{kind.lower()}s "{key[1]}" not found', details={"name": key[1]})
            match method, part:
                case "GET", _:
                    return 200, found
                case "POST", "binding":
                    return self._bind(found, body)
                case "POST", "eviction":
                    return self._evict(found, body.get("deleteOptions") or {})
                case "DELETE", "":
                    return 200, self.delete(found, body or {}, "delete")
                case "PATCH", _:
                    return self._update(found, patched(found, body, content_type), part)
                case "PUT", _:
                    _require(found, body["metadata"])
                    return self._update(found, merged(body, {"metadata": {"uid": reading.uid(found)}}), part)
            raise StatusError(405, f"{method} is not allowed on {path}", "MethodNotAllowed")
        except BadPatch as error:
            return StatusError(422, str(error)).answer
        except StatusError as refusal:
            return refusal.answer

    def delete(self, found: Json, options: Json | None = None, request: str = "") -> Json:
        """A running pod gets its grace period, and an object with finalizers waits for them."""
        options = options or {}
        _require(found, options.get("preconditions") or {})
        grace = 0
        if found["kind"] == "Pod" and reading.node_of(found) and not reading.finished(found):
            grace = options.get("gracePeriodSeconds", found["spec"].get("terminationGracePeriodSeconds", 30))
        if not grace and not found["metadata"].get("finalizers"):
            self._store.remove(found, request)
        elif not reading.terminating(found):
            deletion = {"deletionTimestamp": self._store.timestamp(), "deletionGracePeriodSeconds": grace}
            return self._store.replace(merged(found, {"metadata": deletion}), request)
        return found

    def _list(self, kind: str, namespace: str, params: Mapping[str, Any]) -> Answer:
        if token := params.get("continue"):
            version, items = self._lists.get(token, (-1, []))
            if version < self._store.compacted:
                raise StatusError(
                    410, "The provided continue parameter is too old to display a consistent list result."
                )
        else:
            version = self._store.version
            items = sorted(filter(wanted_by(namespace, params), self._store.all(kind)), key=key_of)
        size = min(int(params["limit"]), self.page_size) if params.get("limit") else len(items)
        metadata = {"resourceVersion": str(version)}
        if len(items) > size:
            self._pages += 1
            metadata["continue"] = f"page-{self._pages}"
            self._lists[metadata["continue"]] = version, items[size:]
            self._lists.pop(f"page-{self._pages - _OPEN_LISTS}", None)
        # As on the real server, a built-in list's items do not say their kind.
        is_custom = kind in ("Fleet", "NodePool", "PodGroup")
        bare = items[:size] if is_custom else [merged(item, {"kind": None}) for item in items[:size]]
        return 200, {"kind": f"{kind}List", "metadata": metadata, "items": bare}

    def _create(self, kind: str, namespace: str, body: Json) -> Answer:
        if kind == "Event":
            # Nothing in a cluster reads Events, so they are not kept.
            return 201, body
        manifest = merged(body, {"kind": kind, "metadata": {"namespace": namespace or None}})
        if self._store.get(kind, key_of(manifest)):
            raise StatusError(409, f'{kind.lower()}s "{reading.name(manifest)}" already exists', "AlreadyExists")
        if kind != "Node":
            manifest["status"] = {"phase": "Pending"} if kind == "Pod" else {}
        return 201, self._store.create(manifest, "create")

    def _update(self, old: Json, new: Json, part: str) -> Answer:
        _require(old, {"resourceVersion": new["metadata"].get("resourceVersion")})
        if new["metadata"].get("uid") != reading.uid(old):
            raise StatusError(422, "metadata.uid: Invalid value: field is immutable")
        kept = "spec" if part == "status" else "status"
        new = {**new, "kind": old["kind"], kept: old.get(kept, {})}
        if old["kind"] == "Pod" and not set(reading.gates(new)) <= set(reading.gates(old)):
            raise StatusError(422, "spec.schedulingGates: Forbidden: only deletion is allowed")
        if old["kind"] == claims.DEVICE_CLAIM and (flaw := claims.why_invalid(old, new)):
            raise StatusError(422, flaw)
        stored = self._store.replace(new, "update")
        metadata = stored["metadata"]
        if metadata.get("deletionGracePeriodSeconds") == 0 and not metadata.get("finalizers"):
            self._store.remove(stored, "update")
        return 200, stored

    def _bind(self, pod: Json, binding: Json) -> Answer:
        _require(pod, binding["metadata"])
        conflict = f'Operation cannot be fulfilled on pods/binding "{reading.name(pod)}": pod {reading.name(pod)}'
        if reading.terminating(pod):
            raise StatusError(409, f"{conflict} is being deleted, cannot be assigned to a host")
        if reading.node_of(pod):
            raise StatusError(409, f'{conflict} is already assigned to node "{reading.node_of(pod)}"')
        if reading.gates(pod):
            raise StatusError(409, f"{conflict} has non-empty .spec.schedulingGates")
        bound = {
            "metadata": {"annotations": binding["metadata"].get("annotations") or {}},
            "spec": {"nodeName": binding["target"]["name"]},
            "status": {"conditions": [{"type": "PodScheduled", "status": "True"}]},
        }
        self._store.replace(merged(pod, bound), "bind")
        return _CREATED

    def _evict(self, pod: Json, options: Json) -> Answer:
        _require(pod, options.get("preconditions") or {})
        budgets = [
            budget
            for budget in self._store.all("PodDisruptionBudget")
            if key_of(budget)[0] == key_of(pod)[0] and reading.selects(budget["spec"]["selector"], pod)
        ]
        if budgets and reading.phase(pod) == "Running" and not reading.terminating(pod):
            if len(budgets) > 1:
                raise StatusError(
                    500, "This pod has more than one PodDisruptionBudget, which eviction does not support."
                )
            self._spend(budgets[0], pod)
        self.delete(pod, options, "evict")
        return _CREATED

    def _spend(self, budget: Json, pod: Json) -> None:
        status = budget["status"]
        if not reading.ready(pod) and status.get("currentHealthy", 0) >= status.get("desiredHealthy", 0) > 0:
            return
        if not (allowed := status.get("disruptionsAllowed", 0)):
            message = "Cannot evict pod as it would violate the pod's disruption budget."
            raise StatusError(429, message, details={"causes": [{"reason": "DisruptionBudget"}]})
        self._store.patch(budget, {"status": {"disruptionsAllowed": allowed - 1}})


def _require(found: Json, preconditions: Json) -> None:
    for field, title in (("uid", "UID"), ("resourceVersion", "ResourceVersion")):
        wanted, actual = preconditions.get(field), found["metadata"][field]
        if wanted and wanted != actual:
            raise StatusError(
                409,
                f'Operation cannot be fulfilled on {found["kind"].lower()}s "{reading.name(found)}": '
                f"Precondition failed: {title} in precondition: {wanted}, {title} in object meta: {actual}",
            )
