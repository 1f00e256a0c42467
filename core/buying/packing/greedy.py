"""Builds a plan node by node, each time buying the node whose pods are worth most for its cost."""

import numpy as np

from deadreckon.core.buying.packing.endings import two_node_ending
from deadreckon.core.buying.packing.meter import Meter, Sliced
from deadreckon.core.buying.packing.noise import Noise
from deadreckon.core.buying.packing.patterns import fill
from deadreckon.core.buying.packing.plans import NodeRun, Runs, best_of, cheapest_holder, copies_within
from deadreckon.core.buying.packing.tables import HUGE, Flags, Ints, PackTables

# Above so many offers times demands, only the offers that did best last time are filled, until a third of the pods'
# worth, half of the demands or the highest priority has been placed.
_LARGE = 16_000
_SHORTLIST = 24
# Filling this many nodes at once takes little longer than filling one, so few offers are each tried in several ways.
_FREE_ROWS = 40


def build(
    tables: PackTables,
    wanted: Ints,
    left: Ints,
    costs: Ints,
    values: Ints,
    meter: Meter,
    *,
    by_tier: bool = False,
    noise: Noise | None = None,
) -> Sliced[Runs]:
    """Nodes for the `wanted` pods, or for as many as the limits `left` allow."""
    plan: Runs = []
    # The cheapest plan so far that places every pod, by ending with one or two nodes for all the rest.
    whole: Runs | None = None
    price, whole_price = 0, HUGE
    shortlist = np.zeros(len(costs), np.bool_)
    reviewed_worth = reviewed_demands = reviewed_tier = 0
    own_noise = Noise()

    def consider(ending: Runs) -> None:
        nonlocal whole, whole_price
        total = price + sum(int(tables.prices[run.offer]) for run in ending)
        if total < whole_price:
            whole, whole_price = [*plan, *ending], total

    while wanted.any():
        holder = cheapest_holder(tables, wanted, left)
        if holder is not None:
            consider([NodeRun(holder, wanted, 1)])
        affordable = (tables.uses <= left).all(axis=1) & (tables.prices < max(whole_price - price, 0))
        live, worth = np.flatnonzero(wanted), int(values @ wanted)
        offers = _holding_any(tables, affordable & shortlist, live)
        tier = int(tables.tiers[live].min())
        is_stale = 3 * worth <= 2 * reviewed_worth or 2 * len(live) <= reviewed_demands or tier != reviewed_tier
        if is_review := is_stale or not len(offers):
            offers = _holding_any(tables, affordable, live)
            yield from meter.spend(4, 2 * tables.most.size)
        if not len(offers):
            break
        tries = _FREE_ROWS // len(offers) if len(live) > 1 else 1
        if tries > 1:
            offers = np.repeat(offers, tries)
        blur = noise or (own_noise if tries > 1 else None)
        patterns = yield from fill(tables, offers, wanted, values, meter, by_tier=by_tier, noise=blur)
        if ending := (yield from two_node_ending(tables, wanted, left, offers, patterns, meter)):
            consider(ending)
        order = _best_first(tables, patterns, costs[offers], values, by_tier)
        if is_review:
            shortlist[:] = False
            shortlist[offers[order[:_SHORTLIST]]] = len(offers) * len(live) > _LARGE
            reviewed_worth, reviewed_demands, reviewed_tier = worth, len(live), tier
        offer, pods = int(offers[order[0]]), patterns[order[0]].copy()
        # The last two nodes are chosen again, since another ending may be cheaper.
        most = max(int(wanted.sum()) // int(pods.sum()) - 2, 1)
        copies = copies_within(left, tables.uses[offer], copies_within(wanted, pods, most))
        plan.append(NodeRun(offer, pods, copies))
        wanted, left = wanted - pods * copies, left - tables.uses[offer] * copies
        price += int(tables.prices[offer]) * copies
        yield from meter.spend(70, 4 * (patterns.size + tables.capacities.size))
    return plan if whole is None else best_of(tables, whole, plan)


def _holding_any(tables: PackTables, among: Flags, demands: Ints) -> Ints:
    offers = np.flatnonzero(among)
    holding: Ints = offers[tables.most[offers][:, demands].any(axis=1)]
    return holding


def _best_first(tables: PackTables, patterns: Ints, costs: Ints, values: Ints, by_tier: bool) -> Ints:
    worth = patterns @ values
    keys = [-worth, -((worth << 16) // costs)]
    if by_tier:
        top = tables.tiers == tables.tiers[patterns.any(axis=0)].min()
        keys.append(-(((patterns @ (values * top)) << 16) // costs))
    return np.lexsort(keys)
