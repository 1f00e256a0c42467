"""Free space that a pool keeps for pods yet to come. It is counted and never charged, so any pod may take it."""

import numpy as np

from deadreckon.core.buying.daemon_sets import imagined_pod
from deadreckon.core.buying.pools import Pools
from deadreckon.core.buying.purchases import Purchases, place_of
from deadreckon.core.inventory.ledger import OPEN
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.profile import VM_SLOT, Profile
from deadreckon.core.kernel.state import State
from deadreckon.schemas import names
from deadreckon.schemas.pools.rows import PurchaseRow
from deadreckon.schemas.quantity import in_units, thousandths


class PoolHeadroom:
    def __init__(self, state: State, pools: Pools, purchases: Purchases) -> None:
        self._state, self._pools, self._purchases = state, pools, purchases

    def wanted(self, pool: str) -> int:
        row = self._pools.rows.get(pool)
        return int(row.declared.get("headroom", {}).get("count", 0)) if row and not row.deleted else 0

    def units(self, pool: str, count: int) -> list[PodInfo]:
        """Pods that stand for it, and that the model does not know."""
        declared = self._pools.rows[pool].declared
        requests = {name: in_units(name, thousandths(text)) for name, text in declared["headroom"]["requests"].items()}
        tolerations = [(each["key"], "Exists", "", "") for each in declared.get("taints", ())]
        shape = {"requests": requests, "nodeSelector": [(names.POOL, "In", (pool,))], "tolerations": tolerations}
        scheduler = self._state.policy.placement.scheduler_name
        facts = (imagined_pod("headroom", f"{pool}-{number}", shape, scheduler) for number in range(count))
        return [PodInfo(fact, self._state.pods.profiles.of(fact)) for fact in facts]

    def lacking(self, pool: str, without: str = "") -> int:
        """As the ledger is, in a trial too. `without` is a launch that is left out."""
        if not (wanted := self.wanted(pool)):
            return 0
        ledger, profile = self._state.ledger, self.units(pool, 1)[0].profile
        slots, allowed = ledger.grid.slots, self._state.placer.allowed(profile)
        units = np.zeros(ledger.grid.size, np.int64)
        if allowed is not None:
            free = ledger.free()
            fitting = np.minimum.reduce([free[ledger.row(resource)] // amount for resource, amount in profile.needs])
            units = np.minimum(fitting, wanted) * allowed * free[ledger.row(OPEN)]
        coming = 0
        for launch, purchase in self._purchases.rows.items():
            if purchase.pool == pool and (purchase.stage != "ready" or launch == without):
                if (slot := slots.get(place_of(purchase))) is not None:
                    units[slot] = 0
                coming += self._on(purchase, profile) if launch != without and _is_counted(purchase) else 0
        return max(wanted - int(units.sum()) - coming, 0)

    def _on(self, purchase: PurchaseRow, profile: Profile) -> int:
        taken, has = self._state.ledger.usage(place_of(purchase)).requested, purchase.expected["allocatable"]
        needs = (each for each in profile.needs if each[0] != VM_SLOT)
        return max(min((has.get(resource, 0) - taken.get(resource, 0)) // amount for resource, amount in needs), 0)


def _is_counted(purchase: PurchaseRow) -> bool:
    """One that is late counts until its machine is known to be gone."""
    return purchase.stage != "abandoning" or purchase.abandon_code != "NotNeeded"
