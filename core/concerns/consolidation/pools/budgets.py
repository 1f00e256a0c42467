"""How many of a pool's nodes may be disrupted at once. The tightest budget that applies holds."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from deadreckon.core import words
from deadreckon.core.concerns.consolidation.pools.nodes import PoolNodes, PoolTerms
from deadreckon.core.concerns.consolidation.windows import spans
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import State
from deadreckon.schemas.concerns.consolidation import Cause, DrainRow
from deadreckon.schemas.pools.disruption import PoolBudget

_USUAL = PoolBudget(nodes="10%")
_SPENT = Reason("PoolBudget", "a budget of the pool {pool} lets {nodes} be disrupted at once", "its pool's budget")


def _applying(state: State, terms: PoolTerms, cause: Cause) -> list[PoolBudget]:
    time = state.cluster.time
    found = [
        budget
        for budget in terms.budgets
        if cause in budget.reasons
        and (not budget.windows or any(opens <= time for each in budget.windows for opens, _ in spans(each, time)))
    ]
    return found or [_USUAL]


def closed_by_budget(state: State, terms: PoolTerms, cause: Cause) -> bool:
    return any(_most(budget, 1) == 0 for budget in _applying(state, terms, cause))


def budget_changes(state: State, pool_nodes: PoolNodes) -> Iterator[int]:
    """The times at which some budget begins or ceases to apply."""
    windows = (
        window for terms in pool_nodes.terms_by_pool.values() for budget in terms.budgets for window in budget.windows
    )
    return (edge for window in windows for edges in spans(window, state.cluster.time) for edge in edges)


def _most(budget: PoolBudget, nodes: int) -> int:
    limit = str(budget.nodes)
    return -(-nodes * int(limit[:-1]) // 100) if limit.endswith("%") else int(limit)


class PoolBudgets:
    """A view for one decision."""

    def __init__(
        self,
        state: State,
        pool_nodes: PoolNodes,
        drains: Mapping[str, DrainRow],
        waiting: Iterable[tuple[str, Cause]] = (),
    ) -> None:
        """`waiting` are the old nodes of replacements. An empty node goes so quickly that it need not wait for them."""
        self._state, self._nodes = state, pool_nodes
        self._in_service = Counter(pool_nodes.pool_of.values())
        self._spent = Counter[tuple[str, Cause]]()
        self._applying: dict[tuple[str, Cause], list[PoolBudget]] = {}
        self._waiting = Counter((pool_nodes.pool_of.get(name), cause) for name, cause in waiting)
        for name, drain in drains.items():
            if drain.stage != "drained":
                self.spend(name, drain.cause or "underused")
            elif name in pool_nodes.pool_of:
                self._in_service[pool_nodes.pool_of[name]] -= 1

    def spend(self, name: str, cause: Cause) -> None:
        if pool := self._nodes.pool_of.get(name):
            self._spent[pool, cause] += 1

    def _limits(self, name: str, cause: Cause) -> Iterator[tuple[int, int]]:
        """Of each budget, the most and how many count against it. An interrupted node counts against all."""
        pool = self._nodes.pool_of[name]
        if (pool, cause) not in self._applying:
            self._applying[pool, cause] = _applying(self._state, self._nodes.terms(name), cause)
        for budget in self._applying[pool, cause]:
            spent = sum(self._spent[pool, each] for each in budget.reasons) + self._spent[pool, "interrupted"]
            spent += 0 if cause == "empty" else sum(self._waiting[pool, each] for each in budget.reasons)
            yield _most(budget, self._in_service[pool]), spent

    def at_once(self, name: str, cause: Cause) -> int:
        return min(most for most, _ in self._limits(name, cause))

    def hold(self, name: str, cause: Cause) -> Reason | None:
        if name not in self._nodes.pool_of:
            return None
        most = min((most for most, spent in self._limits(name, cause) if spent >= most), default=None)
        return None if most is None else _SPENT.about(pool=self._nodes.pool_of[name], nodes=words.counted(most, "node"))
