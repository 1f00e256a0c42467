"""The pools as they were declared."""

from typing_extensions import override

from deadreckon.core.inventory.lists import EndedList
from deadreckon.core.kernel.concern import Context, Listener
from deadreckon.core.kernel.rows import canonical_copy
from deadreckon.schemas import limits, names
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.pools.consistency import offer_count
from deadreckon.schemas.pools.declaration import POOL_KIND
from deadreckon.schemas.pools.rows import POOLS, PoolRow
from deadreckon.schemas.pools.status import PoolStatus

# These change without the pool, as with each status that we write.
_NO_VERSIONS = {"resourceVersion": "", "catalogueVersion": ""}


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
        if self._is_stale(data):
            return
        name, row = data["name"], self._seen(data)
        if row and "uid" not in data:
            # A producer's declaration holds until the object is next read, and the pool stays that object's.
            data = {key: row.declared[key] for key in ("uid", "generation") if key in row.declared} | data
        if problem := self._excess(data):
            self.refused({**data, "message": problem})
            return
        data = canonical_copy(data)
        if row is None:
            self._changed(name, PoolRow(data, seen=self._state.lists.mark(POOL_KIND)))
            return
        is_mended = bool(row.refusal) and data.get("generation", row.refused_generation) >= row.refused_generation
        if is_mended:
            row.refusal, row.refused_generation = "", 0
        if is_mended or row.declared | _NO_VERSIONS != data | _NO_VERSIONS:
            row.declared = data
            self._changed(name, row)

    def refused(self, data: Json) -> None:
        if self._is_stale(data):
            return
        name, row, generation = data["name"], self._seen(data), data.get("generation", 0)
        if row is None:
            if uid := data.get("uid"):
                shown = {"pool": name, "uid": uid, "generation": generation, "message": data["message"]}
                self._state.send_later(name, PoolStatus(**shown, state="Refused", reason="Refused"))
        elif generation < row.refused_generation or (row.refusal, row.refused_generation) == (
            data["message"],
            generation,
        ):
            return
        else:
            row.refusal, row.refused_generation = data["message"], generation
            self._changed(name, row)
        self._state.warn(POOL_KIND, data, "Refused", data["message"])

    def deleted(self, data: Json) -> None:
        row, uid = self.rows.get(data["name"]), data.get("uid")
        if uid and _tombstone(uid) not in self._state.tombstones:
            self._state.add_tombstone(_tombstone(uid), 0)
        if row and not row.deleted and _is_same_pool(data, row.declared):
            row.deleted = True
            self._changed(data["name"], row)

    @override
    def list_ended(self, ended: EndedList) -> None:
        for name, row in sorted(self.rows.items()) if ended.kind == POOL_KIND else ():
            # A pool without a UID came from a producer, not from a NodePool object.
            uid = row.declared.get("uid")
            if uid and not row.deleted and ended.lacks(row.seen, _number(row.declared, "resourceVersion")):
                self.deleted({"name": name, "uid": uid})

    def _is_stale(self, data: Json) -> bool:
        """Whether its object is gone, or we have read a later state of it."""
        if data.get("uid") and _tombstone(data["uid"]) in self._state.tombstones:
            return True
        if (row := self.rows.get(data["name"])) is None:
            return False
        if not _is_same_pool(data, row.declared):
            return 0 < _number(data, "resourceVersion") < _number(row.declared, "resourceVersion")
        # It still shows that the object exists.
        self._seen(data)
        for field in ("generation", "catalogueVersion"):
            if 0 < _number(data, field) != _number(row.declared, field):
                return _number(data, field) < _number(row.declared, field)
        return False

    def _seen(self, data: Json) -> PoolRow | None:
        """The row of this very pool, unless it is deleted. It now counts as part of any list under way."""
        row = self.rows.get(data["name"])
        if row is None or row.deleted or not _is_same_pool(data, row.declared):
            return None
        if (seen := self._state.lists.mark(POOL_KIND)) > row.seen:
            row.seen = seen
            self.rows.touch(data["name"])
        return row

    def _excess(self, data: Json) -> str:
        others = [row.declared for name, row in self.rows.items() if name != data["name"]]
        amounts = (limits.POOLS, len(others) + 1), (limits.OFFERS, sum(map(offer_count, (*others, data))))
        limit = limits.first_passed(amounts)
        return f"with it, the cluster would have {limit}" if limit else ""

    def _changed(self, name: str, row: PoolRow) -> None:
        self.rows.put(name, row)
        self._state.revise()
        self._concerns.tell(Listener.pool_changed, name)


def _tombstone(uid: str) -> str:
    return f"{POOL_KIND}/{uid}"


def _number(data: Json, field: str) -> int:
    return int(data.get(field) or 0)


def _is_same_pool(data: Json, declared: Json) -> bool:
    return not data.get("uid") or declared.get("uid", data["uid"]) == data["uid"]
