"""The pools as they were declared."""

from typing_extensions import override

from deadreckon.core.kernel.concern import Context, Listener
from deadreckon.core.kernel.rows import canonical_copy
from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.pools.rows import POOLS, PoolRow


class Pools(Listener):
    def __init__(self, context: Context) -> None:
        self._state, self._concerns = context.state, context.concerns
        self.rows = self._state.store.table(POOLS)
        # By the pool's label, whether or not that pool is declared.
        self._nodes: dict[str, set[str]] = {}
        for name in self._state.nodes:
            self.node_changed(name, None)

    def of(self, node: NodeFact) -> PoolRow | None:
        return self.rows.get(node["labels"].get(names.POOL, ""))

    def nodes(self, pool: str) -> list[str]:
        return sorted(self._nodes.get(pool, ()))

    def is_dry(self, pool: str) -> bool:
        state = self._state
        return state.cluster.shadow or state.policy.provisioning.dry_run or self.rows[pool].declared["dryRun"]

    @override
    def node_changed(self, name: str, before: NodeFact | None) -> None:
        if before and (pool := before["labels"].get(names.POOL)):
            self._nodes[pool].remove(name)
            if not self._nodes[pool]:
                del self._nodes[pool]
        if (node := self._state.nodes.get(name)) and (pool := node["labels"].get(names.POOL)):
            self._nodes.setdefault(pool, set()).add(name)

    def declared(self, data: Json) -> None:
        row, data = self.rows.get(data["name"]), canonical_copy(data)
        if row is None or row.deleted or row.declared != data:
            self._changed(data["name"], PoolRow(data))

    def refused(self, data: Json) -> None:
        self._state.warn("NodePool", data, "Refused", data["message"])

    def deleted(self, data: Json) -> None:
        if row := self.rows.get(data["name"]):
            row.deleted = True
            self._changed(data["name"], row)

    def _changed(self, name: str, row: PoolRow) -> None:
        self.rows.put(name, row)
        self._state.revise()
        self._concerns.tell(Listener.pool_changed, name)
