"""The objects of one kind in a rerun: as the history or a manifest gives them, and as the core has been shown them."""

from collections.abc import Iterator

from deadreckon.history.whatif.agenda import Agenda
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.kind import Kind


def without(fact: Json, *fields: str) -> Json:
    return {field: value for field, value in fact.items() if field not in fields}


class Mirror:
    def __init__(self, agenda: Agenda, kind: Kind) -> None:
        self._agenda, self._word = agenda, kind.word
        self.given: dict[str, Json] = {}
        self.shown: dict[str, Json] = {}
        self._stale: dict[str, None] = {}

    def touch(self, key: str) -> None:
        self._stale[key] = None

    @property
    def is_stale(self) -> bool:
        return bool(self._stale)

    def take_stale(self) -> Iterator[str]:
        stale, self._stale = self._stale, {}
        return iter(stale)

    def show(self, key: str, fact: Json | None) -> None:
        """None deletes it. Nothing is told if nothing has changed."""
        known = self.shown.get(key)
        if known and (fact is None or fact["uid"] != known["uid"]):
            self._agenda.show(f"{self._word}.deleted", self.shown.pop(key))
        if fact and not (known and {**fact, "version": known["version"]} == known):
            self.shown[key] = fact
            self.rewrite(key)

    def rewrite(self, key: str) -> None:
        """At a new version."""
        self.shown[key] = self._agenda.show(f"{self._word}.observed", self.shown[key])
