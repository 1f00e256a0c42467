"""The storage capacity of a rerun: what was reported, plus the volumes that were really made, less the rerun's."""

from collections import Counter, defaultdict
from functools import partial

from deadreckon.core.inventory.selectors import matches
from deadreckon.core.placement.volumes.claims import class_name
from deadreckon.history.whatif.agenda import Agenda
from deadreckon.history.whatif.mirror import Mirror
from deadreckon.history.whatif.recorded_claims import ClaimId, id_of
from deadreckon.schemas.base import SECOND, Json

# As the core assumes.
_REPORTED_WITHIN = 120 * SECOND


class _Volumes:
    """Their sizes, added up by the key of each capacity that they draw on."""

    def __init__(self) -> None:
        self.bytes = Counter[str]()
        self.by_claim: dict[ClaimId, tuple[list[str], int]] = {}

    def add(self, claim: Json, keys: list[str]) -> list[str]:
        self.by_claim[id_of(claim)] = keys, claim["traits"]["bytes"]
        self.bytes.update(dict.fromkeys(keys, claim["traits"]["bytes"]))
        return keys

    def remove(self, claim: ClaimId) -> list[str]:
        keys, size = self.by_claim.pop(claim, ([], 0))
        self.bytes.subtract(dict.fromkeys(keys, size))
        return keys


class RerunCapacity:
    def __init__(self, agenda: Agenda, capacities: Mirror) -> None:
        self._agenda, self._capacities = agenda, capacities
        self._real, self._ours = _Volumes(), _Volumes()
        # Of the real volumes, the bytes that each capacity's report is taken to show.
        self._reported: dict[str, int] = {}
        # By one label that a node must have; None for those that ask for none.
        self._by_label: defaultdict[tuple[str, str] | None, set[str]] = defaultdict(set)

    def reported(self, key: str, capacity: Json) -> None:
        self._catch_up(key)
        for label, operator, values in capacity["topology"] or ():
            if operator == "In":
                for value in values:
                    self._by_label[label, value].add(key)
                return
        self._by_label[None].add(key)

    def _catch_up(self, key: str) -> None:
        self._reported[key] = self._real.bytes[key]
        self._capacities.touch(key)

    def serving(self, claim: Json, node: Json) -> list[str]:
        keys = {key for label in (None, *node["labels"].items()) for key in self._by_label.get(label, ())}
        return [
            key
            for key in sorted(keys)
            if (found := self._capacities.given.get(key))
            and found["storageClass"] == class_name(claim)
            and matches(found["topology"], node["labels"])
        ]

    def really_ordered(self, claim: Json, node: Json | None) -> None:
        """None if the claim has no volume of that sort, or no longer."""
        keys = self._real.remove(id_of(claim))
        for key in [*keys, *(self._real.add(claim, self.serving(claim, node)) if node else ())]:
            self._agenda.after(_REPORTED_WITHIN, partial(self._catch_up, key))

    def take(self, claim: Json, node: Json) -> None:
        for key in self._ours.add(claim, self.serving(claim, node)):
            self._capacities.touch(key)

    def give_back(self, claim: ClaimId) -> None:
        for key in self._ours.remove(claim):
            self._capacities.touch(key)

    def as_it_would_be(self, key: str) -> Json | None:
        found = self._capacities.given.get(key)
        shift = self._reported.get(key, 0) - self._ours.bytes[key]
        if found is None or found["free"] is None or not shift:
            return found
        free, largest = max(found["free"] + shift, 0), found["largest"]
        if largest is not None:
            largest = max(largest + shift, 0) if largest >= found["free"] else min(largest, free)
        return {**found, "free": free, "largest": largest}
