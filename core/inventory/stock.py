"""An index of named things that pods are given, such as volumes or devices."""

from collections.abc import Mapping
from typing import ClassVar

from deadreckon.core.inventory.charges import Thing
from deadreckon.schemas.base import Json
from deadreckon.schemas.stored.rows import ObjectRow

# kind: {key: row}
Objects = Mapping[str, Mapping[str, ObjectRow]]


class Stock:
    """`ledger.stock(ITS_CLASS)` builds it when it is first wanted.

    Its constructor takes the ledger, and reads its `objects` and `holders`. It is a cache:
    one that is built later must give the same answers.
    """

    # The watched kinds, and the kinds of `Thing`, that it is told about.
    kinds: ClassVar[tuple[str, ...]] = ()
    things: ClassVar[tuple[str, ...]] = ()

    def object_changed(self, kind: str, key: str, before: Json | None) -> None:
        """It is gone if `ledger.objects[kind]` no longer has it."""

    def holders_changed(self, thing: Thing) -> None:
        """Also in a trial, and again when that is undone."""

    def node_changed(self, name: str) -> None:
        """It has come, changed or gone, in a trial too."""

    def is_settled(self, thing: Thing) -> bool:
        """Whether the objects show it given for its purpose, so that letting it go frees nothing."""
        return False
