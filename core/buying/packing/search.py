"""Improves a plan: once as a whole, through the relaxation, and then a few nodes at a time."""

import numpy as np

from deadreckon.core.buying.packing.greedy import build
from deadreckon.core.buying.packing.limited import finish, trim
from deadreckon.core.buying.packing.meter import Meter, Sliced
from deadreckon.core.buying.packing.noise import Noise
from deadreckon.core.buying.packing.plans import Runs, best_of, left_out, limits_left, placed, price_of, rank, retype
from deadreckon.core.buying.packing.relaxation import Relaxation
from deadreckon.core.buying.packing.rounding import round_off
from deadreckon.core.buying.packing.tables import Ints, PackTables
from deadreckon.core.buying.packing.values import LIMITS_FIRST, costs_of, first_values, price_floor

# Stop within this many thousandths of the lower bound.
_CLOSE_ENOUGH = 2
# Give up after this many attempts in a row have gained nothing, or sooner if there are few pods.
_MOST_FAILURES = 60
_STRANGER_ODDS = 8
# The relaxation's share of the budget, and the most rounds that it is given, whatever the budget.
_RELAXATION_PERCENT = 70
_ROUNDS_BEFORE_BUYING, _ROUNDS_A_NODE = 20, 4
# With less than this the relaxation would not finish, so all goes on repacking.
_LEAST_BUDGET, _BUDGET_A_DEMAND = 30_000, 800


class PlanSearch:
    """`plan` is whole and lawful at every yield, so the caller may stop at any of them."""

    def __init__(self, tables: PackTables, plan: Runs, meter: Meter) -> None:
        self.plan = plan
        self._tables, self._meter, self._noise = tables, meter, Noise()
        self._floor = price_floor(tables)

    def run(self, budget: int, is_limited: bool) -> Sliced[None]:
        """`budget` is the work after which the caller will stop it."""
        tables = self._tables
        # Where limits bind: one plan that saves them, and one that weighs them against the price.
        weights = (LIMITS_FIRST, 4) if is_limited else (0,)
        guides = []
        for weight in weights:
            if self._is_good_enough():
                return
            costs = costs_of(tables, weight)
            values = yield from first_values(tables, costs, self._meter)
            share = budget * _RELAXATION_PERCENT // 100 // len(weights)
            if share >= _LEAST_BUDGET + _BUDGET_A_DEMAND * len(tables.counts):
                values = yield from self._replan(costs, values, share)
            guides.append((costs, values))
        failures, patience = 0, min(2 * int(tables.counts.sum()) + 20 * is_limited, _MOST_FAILURES)
        while failures < patience and not self._is_good_enough():
            has_gained = yield from self._repack(*guides[failures % len(guides)], failures)
            failures = 0 if has_gained else failures + 1

    def _is_good_enough(self) -> bool:
        is_cheap = price_of(self._tables, self.plan) * 1000 <= self._floor * (1000 + _CLOSE_ENOUGH)
        return is_cheap and not left_out(self._tables, self.plan).any()

    def _replan(self, costs: Ints, values: Ints, budget: int) -> Sliced[Ints]:
        """Round the relaxation. Returns what it says that each pod is worth."""
        tables, meter = self._tables, self._meter
        began, nodes = meter.spent, sum(run.copies for run in self.plan)
        relaxation = Relaxation(tables, self.plan, costs, values, self._noise, meter)
        yield from relaxation.improve(is_first=True)
        rounds, most_rounds = 1, min(3 + len(tables.counts), _ROUNDS_BEFORE_BUYING)
        while rounds < most_rounds and meter.spent < began + budget // 3:
            yield from relaxation.improve()
            rounds += 1
        duals: Ints = relaxation.values
        enough = (meter.spent - began) // rounds * min(_ROUNDS_A_NODE * nodes, int(tables.counts.sum()))
        plan = yield from round_off(tables, relaxation, min(began + budget, meter.spent + enough), meter)
        self.plan = best_of(tables, self.plan, (yield from finish(tables, trim(tables, plan), meter)))
        return duals

    def _repack(self, costs: Ints, values: Ints, failures: int) -> Sliced[bool]:
        """Take two to four nodes away, the wasteful ones more often, and pack their pods anew."""
        tables, noise, meter = self._tables, self._noise, self._meter
        waste = np.array([max(int(costs[run.offer]) - int(run.pods @ values), 0) for run in self.plan])
        weights = (waste << 10) // (int(waste.max()) + 1) + 100
        kept, removed = list(self.plan), []
        first = int(noise.weighted(weights, 1)[0])
        # Nodes that could trade no pod, as in two zones, are no easier to improve together than apart.
        pods = np.array([run.pods for run in self.plan])
        may_trade = (pods[:, tables.most[self.plan[first].offer] > 0].sum(axis=1) * 2) >= pods.sum(axis=1)
        weights = np.where(may_trade, weights, weights // _STRANGER_ODDS)
        for index in (first, *noise.weighted(weights, 1 + int(noise.below(3, 1)[0]))):
            if (run := kept[index]).copies:
                kept[index] = run._replace(copies=run.copies - 1)
                removed.append(run._replace(copies=1))
        kept = [run for run in kept if run.copies]
        wanted = left_out(tables, kept)
        is_short = bool((wanted > placed(tables, removed)).any())
        # Blurred costs make it try other offers first. A pod that is left out is worth a wider search.
        blur = min(30 << failures // 2 * is_short, 4096)
        costs = costs + (costs * noise.below(blur, len(costs)) >> 10)
        yield from meter.spend(40 + 10 * len(kept))
        left = limits_left(tables, kept)
        added = yield from build(tables, wanted, left, costs, values, meter, by_tier=is_short, noise=noise)
        before, after = rank(tables, removed), rank(tables, added)
        if after <= before:
            added = yield from retype(tables, added, limits_left(tables, kept + added), meter)
            # An equal plan is taken too: it gives the next attempts something new.
            self.plan = (yield from finish(tables, kept + added, meter)) if is_short else kept + added
        return after < before
