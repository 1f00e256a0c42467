"""From a NodePool object to its event. Its catalogue is resolved here, so the journal has only types."""

import re
from typing import NamedTuple

from deadreckon.schemas.base import BadInput, Json, validate
from deadreckon.schemas.kinds.metadata import KubeObject, declared_identity
from deadreckon.schemas.pools.catalogue import Catalogue, ChosenTypes, choose_types
from deadreckon.schemas.pools.catalogue_rows import CatalogueFault
from deadreckon.schemas.pools.declaration import PoolDeclared

POOL_API_VERSION = "deadreckon.io/v1alpha1"
# The fields of a declaration that are not in an object's spec.
NOT_IN_SPEC = ("name", "uid", "generation", "resourceVersion", "catalogueVersion", "notes")

_OF_A_TYPE = re.compile(r"types\[(\d+)\]\.?(.*)")


class CatalogueText(NamedTuple):
    """A catalogue from outside the object: a file, or the ConfigMap that it names."""

    # For messages, such as the file's path.
    source: str
    text: str
    # The ConfigMap's resourceVersion.
    version: str = ""
    # Why there is no text.
    problem: str = ""


def is_karpenters(found: Json) -> bool:
    """For a NodePool that does not state its group, as a typed client's does not."""
    return isinstance(found.get("spec"), dict) and "template" in found["spec"]


def pool_event(found: Json, catalogue: CatalogueText | None = None, *, deleted: bool = False) -> Json:
    """An invalid NodePool that the API server has stored is `pool.refused`. An invalid manifest raises BadInput."""
    metadata = validate(KubeObject, found).metadata
    is_deleted = deleted or bool(metadata.deletion_timestamp)
    identity: Json = declared_identity(metadata, is_deleted)
    if is_deleted:
        return {"type": "pool.deleted", "data": identity}
    if metadata.resource_version:
        identity["resourceVersion"] = metadata.resource_version
    if catalogue and catalogue.version:
        identity["catalogueVersion"] = catalogue.version
    try:
        return {"type": "pool.declared", "data": _declaration(identity, found.get("spec"), catalogue)}
    except BadInput as error:
        if not metadata.uid:
            raise
        return {"type": "pool.refused", "data": {**identity, "message": str(error)[:1024]}}


def _declaration(identity: Json, spec: object, given: CatalogueText | None) -> Json:
    if not isinstance(spec, dict):
        raise BadInput("spec", "is required" if spec is None else "should be an object")
    for field in NOT_IN_SPEC:
        if field in spec:
            raise BadInput(f"spec.{field}", "is not a known field")
    if is_karpenters({"spec": spec}):
        raise BadInput("spec.template", "is a field of Karpenter's NodePool; convert that with `deadreckon import`")
    declared = identity | {field: value for field, value in spec.items() if field != "catalogue"}
    listed = spec.get("types") or []
    source, chosen = "", ChosenTypes([], [], [], [])
    if (given or spec.get("catalogue") is not None) and isinstance(listed, list):
        source, chosen = _from_catalogue(spec, given)
        declared |= {"zones": spec.get("zones") or chosen.zones, "types": listed + chosen.types}
        declared |= {"notes": [note[:1024] for note in chosen.notes]} if chosen.notes else {}
    try:
        validate(PoolDeclared, declared)
    except BadInput as error:
        if chosen.rows and (of_type := _OF_A_TYPE.fullmatch(error.field)) and int(of_type[1]) >= len(listed):
            fault = chosen.rows[int(of_type[1]) - len(listed)].fault(of_type[2], error.problem)
            raise BadInput("", f"{source}, {fault}") from None
        raise error.within("metadata" if error.field == "name" else "spec") from None
    return declared


def _from_catalogue(spec: Json, given: CatalogueText | None) -> tuple[str, ChosenTypes]:
    zones = spec.get("zones")
    try:
        catalogue = validate(Catalogue, spec.get("catalogue") or {})
        given = given or _within(catalogue)
        if given.problem:
            raise BadInput("configMap", given.problem)
        return given.source, choose_types(
            given.text, catalogue, list(map(str, zones)) if isinstance(zones, list) else []
        )
    except CatalogueFault as fault:
        raise BadInput("", f"{given and given.source}, {fault}") from None
    except BadInput as error:
        raise error.within("spec.catalogue") from None


def _within(catalogue: Catalogue) -> CatalogueText:
    if catalogue.text is not None:
        return CatalogueText("spec.catalogue.text", catalogue.text)
    remedy = "put its types in with `deadreckon pool expand FILE --catalogue FILE`"
    if catalogue.config_map:
        raise BadInput("configMap", f"is read only from a cluster; for a file, {remedy}")
    raise BadInput("", f"needs text or configMap; or {remedy}")
