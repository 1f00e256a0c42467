"""The volumes that hold data and can be reached from only some nodes."""

from collections.abc import Iterable

from typing_extensions import override

from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.selectors import Selector, frozen
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.state import State
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.claim import CLAIM
from deadreckon.schemas.kinds.selectors import NODE_NAME
from deadreckon.schemas.kinds.volume import VOLUME

# A node must match one of them.
Terms = tuple[Selector, ...]
# A label that a node must have to match a term. None for a term that names none.
Label = tuple[str, str] | None


def _terms(fact: Json | None) -> Terms:
    return tuple(map(frozen, fact["nodeAffinity"] or ())) if fact and "holdsData" in fact else ()


def _labels(terms: Terms) -> set[Label]:
    found: set[Label] = set()
    for term in terms:
        named = [(key, values) for key, operator, values in term if operator == "In"]
        found.update([(named[0][0], value) for value in named[0][1]] if named else [None])
    return found


class PinnedVolumes(Listener):
    """Indexed by label, so that a node is checked against its own volumes and not against all."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._volumes: dict[Terms, set[str]] = {}
        self._by_label: dict[Label, set[Terms]] = {}
        for name in state.objects[VOLUME.name]:
            self.object_changed(VOLUME.name, name, None)

    @override
    def object_changed(self, kind: str, key: str, before: Json | None) -> None:
        if kind != VOLUME.name:
            return
        if old := _terms(before):
            self._volumes[old].remove(key)
            if not self._volumes[old]:
                del self._volumes[old]
                for label in _labels(old):
                    self._by_label[label].remove(old)
                    if not self._by_label[label]:
                        del self._by_label[label]
        if new := _terms(row.fact if (row := self._state.objects[kind].get(key)) else None):
            self._volumes.setdefault(new, set()).add(key)
            for label in _labels(new):
                self._by_label.setdefault(label, set()).add(new)

    def on_host_of(self, pod: PodInfo) -> str | None:
        """A volume of the pod that names no node, and yet would not follow it."""
        if not pod.profile.holds:
            return None
        claims, volumes = self._state.objects[CLAIM.name], self._state.objects[VOLUME.name]
        found = (claims.get(f"{pod.profile.namespace}/{name}") for name in pod.profile.shape.get("claims", ()))
        bound = (volumes.get(claim.fact["volume"]) for claim in found if claim)
        return next((volume.fact["name"] for volume in bound if volume and "onHost" in volume.fact), None)

    def only_on(self, node: str, also_leaving: Iterable[str] = ()) -> str | None:
        """The first by name that no other node can reach. Nodes that are closed may be gone soon, and do not count."""
        if not self._volumes:
            return None
        ledger, grid = self._state.ledger, self._state.ledger.grid
        labels: list[Label] = [None, (NODE_NAME, node), *grid.facts[node]["labels"].items()]
        leaving = [grid.slots[name] for name in (node, *ledger.closed, *also_leaving) if name in grid.slots]
        stranded = []
        for terms in {terms for label in labels for terms in self._by_label.get(label, ())}:
            reached = grid.matching_any(terms)
            if reached[grid.slots[node]]:
                reached[leaving] = False
                stranded += [] if reached.any() else [min(self._volumes[terms])]
        return min(stranded, default=None)
