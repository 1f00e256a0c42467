"""The things that kept space holds. They are rows, since asking the rules again after a restore could give others."""

from deadreckon.core.inventory.charges import Thing
from deadreckon.core.kernel.rows import Store
from deadreckon.schemas.concerns.preparation import HoldsRow
from deadreckon.schemas.declarations import RowSection


class KeptThings:
    """By the UID of the pod that the space is for."""

    def __init__(self, store: Store, section: RowSection[HoldsRow]) -> None:
        self._rows = store.table(section)

    def of(self, uid: str) -> tuple[Thing, ...]:
        row = self._rows.get(uid)
        return tuple(Thing(*thing) for thing in row.things) if row else ()

    def set(self, uid: str, things: tuple[Thing, ...]) -> None:
        if things:
            self._rows.put(uid, HoldsRow([(thing.kind, thing.name, thing.purpose) for thing in things]))
        else:
            self._rows.drop(uid)
