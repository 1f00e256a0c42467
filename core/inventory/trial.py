"""Asking what would be so: the ledger is changed, and then put back."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Self, cast

from deadreckon.core.inventory.charges import ChargeOwner, Thing
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.reasons import Reason
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.stored.rows import ObjectRow

if TYPE_CHECKING:
    from deadreckon.core.inventory.ledger import Charge, Ledger


class Trial:
    """Changes to the ledger that are undone at the end. Trials nest, and nothing else may change it meanwhile."""

    __slots__ = ("_capacities", "_charges", "_closures", "_held", "_ledger", "_memo", "_nodes", "_objects", "_size")

    def __init__(self, ledger: "Ledger", without: Iterable[ChargeOwner]) -> None:
        self._ledger = ledger
        self._memo, self._size = ledger.grid.memo, ledger.grid.size
        # The undo log: how each thing was before it was first touched.
        self._charges: dict[ChargeOwner, Charge | None] = {}
        self._closures: dict[tuple[str, Reason], bool] = {}
        self._capacities: dict[str, int | None] = {}
        self._nodes: dict[str, NodeFact | None] = {}
        self._objects: list[tuple[str, str]] = []
        self._held: list[tuple[ChargeOwner, tuple[Thing, ...]]] = []
        for owner in list(without):
            self.lift(owner)

    def lift(self, owner: ChargeOwner) -> None:
        before = self._ledger.loads.get(owner)
        if owner not in self._charges:
            self._charges[owner] = before
            if before and before[0].holds:
                self._ledger.lifted[owner] = self._ledger.lifted.get(owner, 0) + 1
        if before:
            self._ledger.release(owner)

    def put_back(self, owner: ChargeOwner) -> None:
        """As it was charged before this trial lifted it."""
        before = self._charges[owner]
        assert before
        self.charge(owner, *before)

    def charge(self, owner: ChargeOwner, profile: Profile, node: str, holds: tuple[Thing, ...] = ()) -> None:
        self.lift(owner)
        self._ledger.charge(owner, profile, node, holds)

    def hold(self, things: Iterable[Thing]) -> None:
        if things := tuple(things):
            self._held.append((owner := ChargeOwner(), things))
            self._ledger.hold(owner, things)

    def set_closed(self, node: str, reason: Reason, closed: bool) -> None:
        self._closures.setdefault((node, reason), reason in self._ledger.closed.get(node, ()))
        self._ledger.set_closed(node, reason, closed)

    def add_vm_slots(self, node: str, more: int) -> None:
        if more and (capacity := self._ledger.vm_capacity.get(node)) is not None:
            self.set_vm_capacity(node, capacity + more)

    def set_vm_capacity(self, node: str, capacity: int) -> None:
        self._capacities.setdefault(node, self._ledger.vm_capacity.get(node))
        self._ledger.set_vm_capacity(node, capacity)

    def put_node(self, fact: NodeFact) -> None:
        """A changed node, or one that does not exist yet. What was cached for the real nodes is only set aside."""
        self._nodes.setdefault(fact["name"], self._ledger.grid.facts.get(fact["name"]))
        self._ledger.put_node(fact, is_trial=True)

    def add_object(self, kind: str, key: str, fact: Json) -> None:
        """Under a key that no real object has. It is no row, and only the stocks are told."""
        self._objects.append((kind, key))
        cast(dict[str, ObjectRow], self._ledger.objects[kind])[key] = ObjectRow(fact, 0)
        self._ledger.object_changed(kind, key, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        ledger = self._ledger
        for owner, before in self._charges.items():
            if before and before[0].holds and (others := ledger.lifted.pop(owner) - 1):
                ledger.lifted[owner] = others
            if (now := ledger.loads.get(owner)) != before:
                if now:
                    ledger.release(owner)
                if before:
                    ledger.charge(owner, *before)
        for kind, key in self._objects:
            ledger.object_changed(kind, key, cast(dict[str, ObjectRow], ledger.objects[kind]).pop(key).fact)
        for owner, things in self._held:
            ledger.let_go(owner, things)
        for (node, reason), was_closed in self._closures.items():
            ledger.set_closed(node, reason, was_closed)
        for node, capacity in self._capacities.items():
            ledger.set_vm_capacity(node, capacity)
        for name, fact in self._nodes.items():
            ledger.put_node(fact) if fact else ledger.remove_node(name)
        if ledger.grid.size == self._size:
            ledger.grid.memo = self._memo
