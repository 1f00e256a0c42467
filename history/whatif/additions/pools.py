"""The pools among given manifests: NodePool objects, and `pool.declared` events."""

from collections.abc import Callable

from deadreckon.schemas.base import BadInput, Json, validate
from deadreckon.schemas.intake import admit
from deadreckon.schemas.kinds.metadata import KubeObject
from deadreckon.schemas.pools.declaration import POOL_KIND
from deadreckon.schemas.pools.objects import POOL_API_VERSION, pool_event

_OF_AN_OBJECT = ("uid", "generation", "resourceVersion", "catalogueVersion")


def is_pool_event(found: Json) -> bool:
    return found.get("type") == "pool.declared"


class PoolManifests:
    def __init__(self) -> None:
        self._found: list[tuple[Json, Callable[[BadInput | str], BadInput]]] = []

    def take(self, found: Json, fault: Callable[[BadInput | str], BadInput]) -> bool:
        """Whether it is a pool. Karpenter's kind has the same name."""
        is_ours = found.get("kind") == POOL_KIND and found.get("apiVersion", POOL_API_VERSION) == POOL_API_VERSION
        if is_ours or is_pool_event(found):
            self._found.append((found, fault))
            return True
        return False

    def declared(self) -> dict[str, Json]:
        """By name; of two, the later counts."""
        pools = {}
        for found, fault in self._found:
            try:
                data = admit(found if is_pool_event(found) else _event_of(found)).fact["data"]
            except BadInput as error:
                raise fault(error) from None
            pools[data["name"]] = {key: value for key, value in data.items() if key not in _OF_AN_OBJECT}
        return pools


def _event_of(manifest: Json) -> Json:
    """Without its UID, so that an invalid copy of a stored object is an error too."""
    name = validate(KubeObject, manifest).metadata.name
    return pool_event({**manifest, "metadata": {"name": name}}, deleted=False)
