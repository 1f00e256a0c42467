"""Which nodes belong to a known pool, what they cost, and what their pool allows."""

from typing import NamedTuple, TypedDict

from typing_extensions import override

from deadreckon.core.buying.market import Market
from deadreckon.core.buying.offers import revision_of
from deadreckon.core.inventory.profile import VM_SLOT
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import State
from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.schemas.concerns.consolidation import Cause
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.pools.disruption import PoolBudget, PoolDisruption

_IN_FLIGHT = Reason("LaunchInFlight", "its launch is still under way")
_NEVER = Reason("PoolForbids", "its pool {pool} is never consolidated", "its pool's settings", is_lasting=True)
_ONLY_EMPTY = Reason("PoolForbids", "its pool {pool} lets only empty nodes go", "its pool's settings", is_lasting=True)


class PoolTerms(NamedTuple):
    """A declaration, parsed once."""

    declared: Json
    budgets: list[PoolBudget]
    disruption: PoolDisruption
    revision: str


class MachineReference(TypedDict):
    pool: str | None
    launch: str | None
    provider: Json | None


class PoolNodes(Listener):
    def __init__(self, state: State, market: Market) -> None:
        self._state, self.market = state, market
        self.pool_of: dict[str, str] = {}
        self.terms_by_pool: dict[str, PoolTerms] = {}
        # For later listeners: the nodes of the pool that has just changed, if its declaration is what changed.
        self.regrouped: list[str] = []
        self._prices: dict[str, int] = {}
        for pool in market.pools.rows:
            self.pool_changed(pool)

    @override
    def node_changed(self, name: str, before: NodeFact | None) -> None:
        node = self._state.nodes.get(name)
        self._prices.pop(name, None)
        if node and self.market.pools.of(node):
            self.pool_of[name] = node["labels"][names.POOL]
        else:
            self.pool_of.pop(name, None)

    @override
    def pool_changed(self, name: str) -> None:
        row, known = self.market.pools.rows.get(name), self.terms_by_pool.get(name)
        if row is None:
            self.terms_by_pool.pop(name, None)
        elif known is None or known.declared is not row.declared:
            budgets = [PoolBudget.model_validate(each) for each in row.declared.get("budgets", ())]
            disruption = PoolDisruption.model_validate(row.declared.get("disruption", {}))
            self.terms_by_pool[name] = PoolTerms(row.declared, budgets, disruption, revision_of(row.declared))
        self.regrouped = [] if self.terms_by_pool.get(name) is known else self.market.pools.nodes(name)
        for node in self.regrouped:
            self.node_changed(node, None)

    def terms(self, name: str) -> PoolTerms:
        return self.terms_by_pool[self.pool_of[name]]

    def price(self, name: str) -> int:
        """As its pool lists it today, and 0 if none does."""
        if name not in self.pool_of:
            return 0
        if name not in self._prices:
            offer = self.market.supply.offer_of(self._state.nodes[name])
            self._prices[name] = offer.price if offer else 0
        return self._prices[name]

    def totals(self, pool: str) -> tuple[int, int]:
        """What its nodes cost, and how many pods they have that would have to move."""
        usage, nodes = self._state.ledger.usage, [name for name, each in self.pool_of.items() if each == pool]
        return sum(map(self.price, nodes)), sum(usage(name).requested.get(VM_SLOT, 0) for name in nodes)

    def is_dry(self, name: str) -> bool:
        """Of any node: whether plans for it are only reported."""
        if self._state.policy.consolidation.dry_run or self._state.cluster.shadow:
            return True
        return name in self.pool_of and self.market.pools.is_dry(self.pool_of[name])

    def quiet_seconds(self, name: str) -> float:
        own = self.terms(name).disruption.quiet_seconds if name in self.pool_of else None
        return self._state.policy.consolidation.quiet_seconds if own is None else own

    def forbids(self, name: str, cause: Cause) -> Reason | None:
        allowed = self.terms(name).disruption.consolidate
        if allowed == "never" and cause in ("empty", "underused"):
            return _NEVER.about(pool=self.pool_of[name])
        return _ONLY_EMPTY.about(pool=self.pool_of[name]) if (allowed, cause) == ("empty", "underused") else None

    def wait_reason(self, name: str, cause: Cause) -> Reason | None:
        is_in_flight = self._state.nodes[name]["labels"].get(names.LAUNCH) in self.market.purchases.rows
        return _IN_FLIGHT if is_in_flight else self.forbids(name, cause)

    def machine_of(self, name: str) -> MachineReference:
        """For `node.remove`."""
        if name not in self.pool_of:
            return {"pool": None, "launch": None, "provider": None}
        launch, provider = (
            self._state.nodes[name]["labels"].get(names.LAUNCH),
            self.terms(name).declared.get("provider"),
        )
        return {"pool": self.pool_of[name], "launch": launch, "provider": provider or {}}
