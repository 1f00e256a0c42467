"""Namespaces, whose labels a pod's affinity can select."""

from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.kind import Kind
from deadreckon.schemas.kinds.metadata import KubeObject, ObjectFact, identity_of


class Namespace(KubeObject):
    pass


class NamespaceFact(ObjectFact):
    labels: dict[str, str]


def _fact(namespace: Namespace, _: Json) -> NamespaceFact:
    return {**identity_of(namespace.metadata), "labels": dict(sorted(namespace.metadata.labels.items()))}


NAMESPACE = Kind(
    name="Namespace",
    word="namespace",
    plural="namespaces",
    model=Namespace,
    fact=NamespaceFact,
    to_fact=_fact,
    stand_in=lambda readable: readable,
)
