"""Added storage, devices and pod groups, and what an added node has of them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from deadreckon.history.whatif.additions.manifests import AddedObject
from deadreckon.history.whatif.additions.nodes import AddedNode
from deadreckon.history.whatif.recorded_claims import key_of
from deadreckon.history.whatif.rerun import Rerun
from deadreckon.history.whatif.rerun_devices import slice_on
from deadreckon.history.whatif.rerun_objects import RerunObjects
from deadreckon.history.whatif.workload import missing_node
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.claim import CLAIM
from deadreckon.schemas.kinds.resource_claim import RESOURCE_CLAIM
from deadreckon.schemas.kinds.resource_slice import RESOURCE_SLICE
from deadreckon.schemas.kinds.storage import CSI_NODE, STORAGE_CAPACITY, STORAGE_CLASS
from deadreckon.schemas.kinds.volume import VOLUME

_OF_NODES = (RESOURCE_SLICE.name, CSI_NODE.name, STORAGE_CAPACITY.name, VOLUME.name)
# To apply one of these again changes neither its binding nor its allocation.
_KEPT_AS_THEY_ARE = (CLAIM.name, VOLUME.name, RESOURCE_CLAIM.name)
_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"


def _node_of(kind: str, fact: Json) -> str:
    """Empty unless it may belong to one node alone. A driver's own label for a node has that node's name."""
    if kind in (RESOURCE_SLICE.name, CSI_NODE.name):
        return str(fact["name"] if kind == CSI_NODE.name else fact.get("node", ""))
    terms = [fact["topology"] or ()] if kind == STORAGE_CAPACITY.name else fact.get("nodeAffinity") or [()]
    return next((values[0] for _, operator, values in terms[0] if operator == "In" and len(values) == 1), "")


def _moved(kind: str, fact: Json, node: str) -> Json:
    """Its like on another node."""
    if kind == RESOURCE_SLICE.name:
        return slice_on(node, fact)
    old, copy = _node_of(kind, fact), {**fact, "uid": f"added:{node}:{fact['uid']}"}

    def renamed(term: Sequence[Any]) -> list[object]:
        return [(key, operator, [node if each == old else each for each in values]) for key, operator, values in term]

    copy["name"] = node if kind == CSI_NODE.name else f"{node}-{fact['name']}"
    if kind == STORAGE_CAPACITY.name:
        copy["topology"] = renamed(fact["topology"])
    elif kind == VOLUME.name:
        copy["nodeAffinity"] = [renamed(term) for term in fact["nodeAffinity"]]
    return copy


class AddedObjects:
    def __init__(
        self, given: Sequence[AddedObject], nodes: Sequence[AddedNode], known: Mapping[str, Json], real: RerunObjects
    ) -> None:
        """`known` are the history's nodes, and `real` has its objects as they are at its end."""
        added = {name for node in nodes for name in (node.stem, node.fact["name"])}
        stated: dict[str, list[tuple[str, Json]]] = {}
        self._of_cluster = []
        for each in given:
            node = _node_of(each.kind, each.fact) if each.kind in _OF_NODES else ""
            if node in added:
                stated.setdefault(node, []).append((each.kind, each.fact))
            elif node and node not in known and each.kind in (RESOURCE_SLICE.name, CSI_NODE.name):
                raise each.fault(f"{missing_node(node, known)}, and none of that name is added")
            else:
                self._of_cluster.append(each)
        originals: dict[str, list[tuple[str, Json]]] = {node.like: [] for node in nodes if node.like}
        for kind in _OF_NODES if originals else ():
            for fact in real.mirrors[kind].shown.values():
                if (node := _node_of(kind, fact)) in originals and (kind != VOLUME.name or "isFree" in fact):
                    originals[node].append((kind, fact))
        self._of_nodes = [each for node in nodes for each in _objects_of(node, stated, originals.get(node.like, ()))]

    def at_start(self, rerun: Rerun) -> None:
        for kind, fact in self._of_nodes:
            rerun.objects.add(kind, fact)

    def at_end(self, rerun: Rerun) -> None:
        for each in self._of_cluster:
            annotations = each.manifest["metadata"].get("annotations", {})
            if each.kind == STORAGE_CLASS.name and annotations.get(_DEFAULT_CLASS) == "true":
                rerun.made_claims.default_class = each.fact["name"]
        for each in self._of_cluster:
            if each.kind in _KEPT_AS_THEY_ARE and key_of(each.fact) in rerun.objects.of(each.kind):
                continue
            if each.kind == CLAIM.name:
                rerun.made_claims.add(each.manifest)
            else:
                rerun.objects.add(each.kind, each.fact)


def _objects_of(
    node: AddedNode, stated: Mapping[str, list[tuple[str, Json]]], originals: Sequence[tuple[str, Json]]
) -> Iterator[tuple[str, Json]]:
    """What is stated for it takes the place of its original's of the same kind."""
    name = node.fact["name"]
    own = [(kind, _moved(kind, fact, name)) for kind, fact in stated.get(node.stem, ()) if node.stem != name]
    own += stated.get(name, ())
    kinds = {kind for kind, _ in own}
    yield from ((kind, _moved(kind, fact, name)) for kind, fact in originals if kind not in kinds)
    yield from own
