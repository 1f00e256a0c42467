"""Replicas that state no spread of their own go to the nodes that have fewest of them."""

from typing_extensions import override

from deadreckon.core.inventory.grid import Numbers
from deadreckon.core.inventory.ledger import Ledger
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.inventory.selectors import Query
from deadreckon.core.placement.rule import LoadRule

_OWNERS = ("ReplicaSet", "StatefulSet", "ReplicationController")


class ReplicaSpread(LoadRule[Query]):
    code = "replicas"

    @override
    def constraint(self, profile: Profile) -> Query | None:
        tags = self.tags(profile)
        return Query(tags, skip_terminating=True) if tags and not profile.shape.get("spread") else None

    @override
    def tags(self, profile: Profile) -> tuple[str, ...]:
        owner = profile.owner
        return (f" owner {owner[2]}",) if owner and owner[0] in _OWNERS else ()

    @override
    def crowding(self, constraint: Query, ledger: Ledger) -> Numbers:
        return ledger.census.count(constraint)
