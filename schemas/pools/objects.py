"""From a NodePool object to its event."""

from deadreckon.schemas.base import BadInput, Json, validate
from deadreckon.schemas.kinds.metadata import KubeObject
from deadreckon.schemas.pools.declaration import PoolDeclared

POOL_KIND = "NodePool"
POOL_API_VERSION = "deadreckon.io/v1alpha1"
# The fields of a declaration that are not in an object's spec.
FROM_METADATA = ("name", "uid", "generation", "resourceVersion")


def pool_event(found: Json, *, deleted: bool) -> Json:
    """An invalid NodePool that the API server has stored is `pool.refused`. An invalid manifest raises BadInput."""
    metadata = validate(KubeObject, found).metadata
    identity: Json = {"name": metadata.name}
    if metadata.uid:
        identity["uid"] = metadata.uid
    if deleted or metadata.deletion_timestamp:
        return {"type": "pool.deleted", "data": identity}
    if metadata.uid:
        identity["generation"] = metadata.generation
    if metadata.resource_version:
        identity["resourceVersion"] = metadata.resource_version
    try:
        declared = identity | _declaration(found.get("spec"))
        validate(PoolDeclared, declared)
    except BadInput as error:
        problem = error.within("metadata" if error.field == "name" else "spec")
        if not metadata.uid:
            raise problem from None
        return {"type": "pool.refused", "data": {**identity, "message": str(problem)[:1024]}}
    return {"type": "pool.declared", "data": declared}


def _declaration(spec: object) -> Json:
    if not isinstance(spec, dict):
        raise BadInput("", "is required" if spec is None else "should be an object")
    for field in FROM_METADATA:
        if field in spec:
            raise BadInput("", f"has the field {field}, which belongs in metadata")
    return spec
