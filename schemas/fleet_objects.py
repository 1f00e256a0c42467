"""From a Fleet object to its event.

The template is published trimmed like a pod, so without env values, commands or arguments. It carries the digest of
the whole template, by which the actuator finds that again in Kubernetes. A manifest has no object there, so it keeps
its template whole.
"""

import hashlib

import orjson

from deadreckon.schemas import names
from deadreckon.schemas.base import BadInput, Json, validate
from deadreckon.schemas.fleets import FleetDeclared
from deadreckon.schemas.kinds.metadata import KubeObject, declared_identity
from deadreckon.schemas.objects import trim

TEMPLATE_DIGEST = "deadreckon.io/template"
FLEET_API_VERSION = "deadreckon.io/v1alpha1"
# The `source` of an event that was made from a manifest.
MANIFEST_SOURCE = "/deadreckon/fleet-manifest"

_FLEET_SETTINGS = (
    "replicas",
    "maxSurge",
    "downSurge",
    "minReadySeconds",
    "portRange",
    "autoscaling",
    "timeouts",
    "scheduling",
    "forwarders",
)
# A room is made with these and keeps them, so a change needs new rooms.
_ROOM_SETTINGS = ("container", "sdk", "health", "counters", "lists", "ports")


def digest_of(template: object) -> str:
    return hashlib.sha256(orjson.dumps(template, option=orjson.OPT_SORT_KEYS)).hexdigest()[:10]


def template_digest(declared: Json) -> str:
    """Of the whole template, also where the declaration has only the trimmed one."""
    template = declared["template"]
    return str(((template.get("metadata") or {}).get("annotations") or {}).get(TEMPLATE_DIGEST) or digest_of(template))


def revision_of(declared: Json) -> str:
    """Equal for declarations that make the same rooms."""
    return digest_of([declared["version"], template_digest(declared), *map(declared.get, _ROOM_SETTINGS)])


def fleet_event(found: Json, *, deleted: bool) -> Json:
    """An invalid Fleet that the API server has stored is `fleet.refused`. An invalid manifest raises BadInput."""
    metadata = validate(KubeObject, found).metadata
    is_deleted = deleted or bool(metadata.deletion_timestamp)
    identity: Json = {"namespace": metadata.namespace or "default"} | declared_identity(metadata, is_deleted)
    if is_deleted:
        return {"type": "fleet.deleted", "data": identity}
    try:
        declared = identity | _declaration(found["spec"] if isinstance(found.get("spec"), dict) else {})
        if metadata.resource_version:
            declared["resourceVersion"] = metadata.resource_version
        validate(FleetDeclared, declared)
    except BadInput as error:
        if not metadata.uid:
            raise error.within("metadata" if error.field == "name" else "spec") from None
        return {"type": "fleet.refused", "data": {**identity, "message": str(error)[:1024]}}
    if not metadata.uid:
        whole = declared | {"template": found["spec"]["template"]}
        return {"type": "fleet.declared", "source": MANIFEST_SOURCE, "data": whole}
    return {"type": "fleet.declared", "data": declared}


def _declaration(spec: Json) -> Json:
    template = spec.get("template")
    if not isinstance(template, dict) or not isinstance(template.get("metadata") or {}, dict):
        raise BadInput("template", "should be a pod template")
    digest = digest_of(template)
    settings = {key: spec[key] for key in _FLEET_SETTINGS if key in spec}
    of_rooms = {key: spec[key] for key in _ROOM_SETTINGS if spec.get(key) is not None}
    version = spec.get("version") or (digest_of([template, of_rooms]) if of_rooms else digest)
    return {**settings, **of_rooms, "version": version, "template": _redacted(template, digest)}


def _redacted(template: Json, digest: str) -> Json:
    spec = template.get("spec")
    try:
        pod = trim("Pod", {"metadata": {**(template.get("metadata") or {}), "name": "room"}, "spec": spec})
    except BadInput as error:
        raise error.within("template") from None
    annotations = {**pod["metadata"].get("annotations", {}), TEMPLATE_DIGEST: digest}
    # Trimming leaves out `default-scheduler`, which for a room is not the default.
    scheduler = (spec or {}).get("schedulerName") or names.SCHEDULER
    return {
        "metadata": {"labels": pod["metadata"].get("labels", {}), "annotations": annotations},
        "spec": {**pod.get("spec", {}), "schedulerName": scheduler},
    }
