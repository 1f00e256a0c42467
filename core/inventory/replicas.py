"""Decodes the rows of bound pods for a restore. What a workload's replicas have in common is validated once."""

from contextlib import suppress
from typing import cast

import orjson

from deadreckon.core.inventory.profile import Profile, Profiles
from deadreckon.schemas.base import Json, compact
from deadreckon.schemas.kinds.pod import PodFact
from deadreckon.schemas.stored.rows import BY_NODE, OFF_NODE, PodRow, decode_row, parsed_row, validated_row

# The fields in which replicas differ. Each must allow any value of its type, since only the type is checked.
OWN_FIELDS = {"name": str, "uid": str, "node": str, "version": int, "created": int, "startedAt": int}
_BLANKS = tuple((key, kind, kind()) for key, kind in OWN_FIELDS.items())
_MOST_BYTES = 4 * 2**20

# The time at which a node's pods last changed, and those pods.
Bound = tuple[int, list[tuple[PodRow, Profile]]]


class ReplicaDecoder:
    def __init__(self, profiles: Profiles) -> None:
        self._profiles = profiles
        # By the stored row, with its own fields blank.
        self.known: dict[bytes, tuple[PodRow, Profile]] = {}
        self._bytes = 0
        # By their controller's UID. Comparing with a sibling's profile is quicker than looking one up.
        self._likely: dict[str, Profile] = {}

    def profile_of(self, fact: PodFact) -> Profile:
        controller = fact["owner"][2] if "owner" in fact else ""
        profile = self._likely[controller] = self._profiles.of(fact, self._likely.get(controller))
        return profile

    def decode(self, stored: bytes) -> Bound:
        """Accepts, converts and refuses as `decode_row` does."""
        # Past the bound few pods are alike, and looking for their like would cost more than it saves.
        if self._bytes < _MOST_BYTES:
            # A damaged row is refused below, in the usual words.
            with suppress(AttributeError, LookupError, TypeError, ValueError):
                row = parsed_row(BY_NODE.name, stored)
                if type(row["changed_at"]) is int and type(row["pods"]) is list:
                    return row["changed_at"], [self._pod(pod) for pod in row["pods"]]
        whole = decode_row(BY_NODE.name, stored)
        return whole.changed_at, [(pod, self.profile_of(pod.fact)) for pod in whole.pods]

    def _pod(self, stored: Json) -> tuple[PodRow, Profile]:
        fact, own, seen, arrival = stored["fact"], {}, stored["seen"], stored["arrival"]
        # The last two are changed in place, so they cannot be shared.
        if type(seen) is not int or type(arrival) is not int or stored["scheduling"] or stored["permit"]:
            return self._validated(stored)
        for key, kind, blank in _BLANKS:
            if type(value := fact.get(key)) is kind:
                own[key], fact[key] = value, blank
        stored["seen"] = stored["arrival"] = 0
        if (found := self.known.get(common := orjson.dumps(stored))) is None:
            found = self._validated(stored)
            if self._bytes < _MOST_BYTES:
                self.known[compact(common)] = found
                self._bytes += len(common)
        row, profile = found
        return PodRow(cast(PodFact, row.fact | own), seen, arrival, row.vm_ended), profile

    def _validated(self, stored: Json) -> tuple[PodRow, Profile]:
        row: PodRow = validated_row(OFF_NODE.name, stored)
        return row, self.profile_of(row.fact)
