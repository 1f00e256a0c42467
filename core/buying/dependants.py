"""Which planned pods must stay where they were planned, because the plan for others rests on that."""

from collections import Counter

from deadreckon.core.inventory.census import Census
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.inventory.query_index import QueryIndex
from deadreckon.core.inventory.selectors import Query
from deadreckon.core.placement.rules.anti_affinity import AntiAffinity
from deadreckon.core.placement.rules.pod_affinity import RequiredPodAffinity
from deadreckon.schemas import names


class Dependants:
    """The ledger does not count a pod in its zone before its node has joined, so the placer cannot see this."""

    def __init__(self, census: Census) -> None:
        self._census = census
        self._stated = Counter[Query]()
        self._index = QueryIndex[Query]()

    def count(self, profile: Profile, change: int) -> None:
        """So many more such pods are planned."""
        near = (term.query for term in RequiredPodAffinity().constraint(profile) or ())
        for query in {*near, *_avoided_widely(profile)}:
            if query not in self._stated:
                self._index.add(query, query)
            self._stated[query] += change
            if not self._stated[query]:
                del self._stated[query]
                self._index.remove(query)

    def rest_on(self, profile: Profile) -> bool:
        if not self._stated:
            return False
        candidates = self._index.candidates(profile)
        return bool(_avoided_widely(profile)) or any(self._census.selects(query, profile) for query in candidates)


def _avoided_widely(profile: Profile) -> list[Query]:
    return [term.query for term in AntiAffinity().constraint(profile) or () if term.topology_key != names.HOSTNAME]
