"""Which offers a pod could be bought, at one moment."""

from collections.abc import Collection, Iterable

import numpy as np

from deadreckon.core.buying.neighbours import excluded_from_node
from deadreckon.core.buying.offer_table import OfferTable
from deadreckon.core.buying.pools import Pools
from deadreckon.core.buying.supply import Supply
from deadreckon.core.inventory.grid import Mask
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.state import State


class Choices:
    """It lasts while no pool, node or purchase changes."""

    def __init__(
        self, state: State, table: OfferTable, pools: Pools, supply: Supply, only: Collection[str] | None = None
    ) -> None:
        """`only` names the pools to buy from, whoever's the pods are."""
        self._state, self.table, self._only = state, table, only
        self._declared = {name: row.declared for name, row in pools.rows.items() if not row.deleted}
        self._live = table.in_pools(name for name in self._declared if not pools.is_dry(name))
        self.closed, self.shunned, self.allowances = supply.closed_pools(), supply.shunned(), supply.allowances()
        self.on_sale = ~table.in_pools(self.closed)
        self.on_sale[[table.index[key] for key in self.shunned if key in table.index]] = False
        self.left = [allowance.left for allowance in self.allowances]
        self._suitable: dict[Profile, Mask] = {}
        self._in_pools: dict[str, Mask] = {}

    def pools_for(self, profile: Profile) -> list[str]:
        state, scheduler = self._state, profile.scheduler
        if self._only is not None:
            return [name for name in self._only if name in self._declared]
        is_ours = state.cluster.shadow or scheduler in state.policy.placement.scheduler_names
        return [name for name, pool in self._declared.items() if is_ours or scheduler in pool.get("buysFor", ())]

    def suitable(self, profile: Profile) -> Mask:
        """Those on which the pod could start, if it had the node to itself. The caller must not change it."""
        if (suitable := self._suitable.get(profile)) is None:
            table = self.table
            if (in_pools := self._in_pools.get(profile.scheduler)) is None:
                in_pools = self._in_pools[profile.scheduler] = table.in_pools(self.pools_for(profile))
            suitable = in_pools & table.allowed(profile) & table.holding_one(profile)
            suitable &= ~self.beside_hostile_daemon(profile)
            # A dry run must not stand in the way of a pool that would really buy.
            self._suitable[profile] = suitable = live if (live := suitable & self._live).any() else suitable
        return suitable

    def is_dry(self, offer: int) -> bool:
        return not self._live[offer]

    def beside_hostile_daemon(self, profile: Profile) -> Mask:
        table, selects = self.table, self._state.ledger.census.selects
        hostile, own = np.zeros(len(table.offers), np.bool_), excluded_from_node(profile)
        for key, daemon in table.daemons.items() if own else ():
            if any(selects(query, daemon) for query in own):
                hostile |= table.daemon_masks[key]
        return hostile

    def usable(self, profile: Profile) -> Mask:
        """Those of the suitable that can be bought just now."""
        return self.suitable(profile) & self.affordable()

    def affordable(self, instead_of: int | None = None) -> Mask:
        """On sale, and within every limit if bought in place of the offer with this index."""
        within = self.on_sale
        for allowance, left in zip(self.allowances, self.left, strict=True):
            uses = self.table.uses(allowance)
            within = within & (uses <= max(left + (0 if instead_of is None else int(uses[instead_of])), 0))
        return within

    def spend(self, offers: Iterable[int], times: int = 1) -> None:
        for index in offers:
            for position, allowance in enumerate(self.allowances):
                self.left[position] -= times * int(self.table.uses(allowance)[index])
