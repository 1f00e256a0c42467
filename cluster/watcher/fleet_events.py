"""Fleet objects as `fleet.declared`, `fleet.refused` and `fleet.deleted`.

The template is published trimmed like a pod, so without env values, commands or arguments. It carries the digest of
the whole template, by which the actuator finds that again in Kubernetes.
"""

import hashlib

import orjson

from deadreckon.schemas import names
from deadreckon.schemas.base import BadInput, Json, validate
from deadreckon.schemas.fleets import FleetDeclared
from deadreckon.schemas.objects import trim

TEMPLATE_DIGEST = "deadreckon.io/template"

_SETTINGS = ("replicas", "maxSurge", "downSurge", "portRange", "autoscaling")


def digest_of(template: object) -> str:
    return hashlib.sha256(orjson.dumps(template, option=orjson.OPT_SORT_KEYS)).hexdigest()[:10]


class FleetEvents:
    def __init__(self) -> None:
        # By UID. Each status that we write comes back as a change, and is no news.
        self._published: dict[str, tuple[int, bool]] = {}

    def forget(self) -> None:
        self._published.clear()

    def events(self, found: Json, *, deleted: bool) -> list[Json]:
        metadata = found["metadata"]
        identity = {key: metadata[key] for key in ("namespace", "name", "uid")}
        generation, going = state = (metadata.get("generation", 0), deleted or "deletionTimestamp" in metadata)
        known = self._published.pop(metadata["uid"], None)
        if not deleted:
            self._published[metadata["uid"]] = state
        if state == known:
            return []
        if going:
            return [{"type": "fleet.deleted", "data": identity}]
        identity["generation"] = generation
        try:
            declared = _declaration(found.get("spec") or {})
            validate(
                FleetDeclared, declared := {**identity, **declared, "resourceVersion": metadata["resourceVersion"]}
            )
        except BadInput as error:
            return [{"type": "fleet.refused", "data": {**identity, "message": str(error)[:1024]}}]
        return [{"type": "fleet.declared", "data": declared}]


def _declaration(spec: Json) -> Json:
    template = spec.get("template")
    if not isinstance(template, dict) or not isinstance(template.get("metadata") or {}, dict):
        raise BadInput("template", "should be a pod template")
    digest = digest_of(template)
    version = spec.get("version") or digest
    settings = {key: spec[key] for key in _SETTINGS if key in spec}
    return {**settings, "version": version, "template": _redacted(template, digest)}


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
