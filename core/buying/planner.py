"""The cheapest new nodes for a few pods, at once. A batch of pending pods takes the same steps in slices."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from typing_extensions import override

from deadreckon.core.buying.assigning import Assigner, assign_plain, drafts_of
from deadreckon.core.buying.choices import Choices
from deadreckon.core.buying.daemon_sets import DaemonSets
from deadreckon.core.buying.offer_table import OfferTable
from deadreckon.core.buying.offers import Offer
from deadreckon.core.buying.packing.packer import packed
from deadreckon.core.buying.pools import Pools
from deadreckon.core.buying.problem import has_rules_about_others, state_problem
from deadreckon.core.buying.purchases import Purchases
from deadreckon.core.buying.refusals import NO_POOL, RULES_UNMET, refusal_of
from deadreckon.core.buying.reservations import Reservations
from deadreckon.core.buying.sizing import cheapest_two
from deadreckon.core.buying.sketch import Draft, Sketch
from deadreckon.core.buying.supply import Supply
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.concern import Concern, Context, Listener
from deadreckon.core.kernel.reasons import Reason
from deadreckon.schemas import names
from deadreckon.schemas.pools.commands import Purpose
from deadreckon.schemas.pools.plans import StatedProblem
from deadreckon.schemas.pools.rows import RunnerUp

_GATED = Reason("Gated", "it has a scheduling gate")
_DAEMON = Reason("Daemon", "it belongs to one node", is_lasting=True)


class QuotedNode(NamedTuple):
    offer: Offer
    pods: list[PodInfo]
    runner_up: RunnerUp | None


class Quote(NamedTuple):
    nodes: list[QuotedNode]
    unplaced: list[PodInfo]
    # In millionths.
    price: int
    # In placements.
    work: int


def by_profile(pods: Iterable[PodInfo]) -> dict[Profile, list[PodInfo]]:
    lines: dict[Profile, list[PodInfo]] = {}
    for pod in pods:
        lines.setdefault(pod.profile, []).append(pod)
    return lines


def stating_work(stated: StatedProblem, lines: int) -> int:
    return 10 + 3 * lines + 2 * len(stated.problem.demands) + len(stated.offers) // 64


class PurchasePlanner(Listener):
    def __init__(
        self,
        context: Context,
        pools: Pools,
        purchases: Purchases,
        supply: Supply,
        daemon_sets: DaemonSets,
        reservations: Reservations,
    ) -> None:
        self._state, self._concerns = context.state, context.concerns
        self._pools, self._purchases, self._supply = pools, purchases, supply
        self._daemon_sets, self._reservations = daemon_sets, reservations
        self._table: OfferTable | None = None

    @override
    def policy_changed(self) -> None:
        self._table = None

    def table(self) -> OfferTable:
        offers, daemons = self._supply.offers(), self._daemon_sets.profiles()
        if self._table is None or self._table.source is not offers or self._table.logic is not self._state.logic:
            self._table = OfferTable(self._state, offers)
        if self._table.daemons is not daemons:
            self._table.follow(daemons)
        return self._table

    def choices(self, pools: Collection[str] | None = None) -> Choices:
        return Choices(self._state, self.table(), self._pools, self._supply, pools)

    def zones_in_use(self) -> Counter[str]:
        """How many nodes of pools each zone has or is getting."""
        nodes = (self._state.nodes[name] for pool in self._pools.rows for name in self._pools.nodes(pool))
        zones = Counter(node["labels"].get(names.ZONE, "") for node in nodes)
        zones.update(purchase.zone for purchase in self._purchases.rows.values() if not purchase.node)
        return zones

    def quote(self, pods: Sequence[PodInfo], pools: Collection[str] | None = None, effort: int = 0) -> Quote:
        """Against the ledger as it is, so lift running pods first. It changes nothing."""
        state, choices, lines = self._state, self.choices(pools), by_profile(pods)
        by_uid = {pod.uid: pod for pod in pods}
        with state.ledger.trial() as trial:
            sketch = Sketch(state, trial, choices, self._purchases)
            if any(state.placer.rules.is_entangled(each) or has_rules_about_others(state, each) for each in lines):
                sketch.show_purchases(self._reservations)
            stated = state_problem(state, choices, lines, uses_spare=False)
            drafts = list(drafts_of(stated, packed(stated.problem, effort), choices, by_uid, self.zones_in_use()))
            unplaced = self._fill_in(sketch, stated, drafts, by_uid)
        nodes = [self._quoted(choices, draft) for draft in drafts if draft.pods]
        packing = len(stated.offers) * len(stated.problem.demands) * min(len(drafts), 16) // 256
        work = sketch.work + stating_work(stated, len(lines)) + packing + 4 * len(nodes) + len(pods) // 8
        return Quote(nodes, unplaced, sum(node.offer.price for node in nodes), work)

    def _fill_in(
        self, sketch: Sketch, stated: StatedProblem, drafts: list[Draft], pods: dict[str, PodInfo]
    ) -> list[PodInfo]:
        """Adds to `drafts` what more it needs. Returns the pods that find no place."""
        groups = [(number, [pods[uid] for uid in group.pods]) for number, group in enumerate(stated.groups)]
        plain = [(number, members) for number, members in groups if stated.groups[number].is_plain]
        put_off = [pod for number, members in plain for pod in assign_plain(drafts, number, members)]
        if len(plain) == len(groups) and not put_off:
            return []
        for number, draft in enumerate(drafts):
            draft.launch = f"draft-{number}"
            name = sketch.show(draft)
            for pod in draft.pods:
                sketch.keep_home(pod, name)
        assigner = Assigner(sketch, uses_spare=False)
        for number, members in (each for each in groups if not stated.groups[each[0]].is_plain):
            put_off += [pod for pod in members if not assigner.assign(pod, number)]
        unplaced, hopeless = [], set[Profile]()
        for pod in put_off:
            if pod.profile in hopeless or not assigner.improvise(pod):
                hopeless.add(pod.profile)
                unplaced.append(pod)
        drafts[:] = sketch.drafts.values()
        return unplaced

    def _quoted(self, choices: Choices, draft: Draft) -> QuotedNode:
        offer, runner_up = cheapest_two(self._state, choices, draft.offer, draft.pods)
        return QuotedNode(choices.table.offers[offer], draft.pods, runner_up)

    def floor(self, pods: Sequence[PodInfo]) -> int:
        """No quote for these pods is lower."""
        table, totals = self.table(), Counter[str]()
        for pod in pods:
            totals.update(dict(pod.profile.needs))
        floors = [table.least_price(resource, amount) for resource, amount in totals.items()]
        for profile in sorted({pod.profile for pod in pods}, key=lambda each: (each.size_order, each.needs))[:1]:
            holding = table.holding(profile.needs)
            floors += [int(table.prices[holding.argmax()])] if holding.any() else []
        return max(floors, default=0)

    def buy(self, quote: Quote, purpose: Purpose, replaces: Sequence[str] = ()) -> list[str]:
        """Outside any trial. Returns the launch ids, in the order of the quote's nodes."""
        launches = []
        for node in quote.nodes:
            launches.append(launch := self.draft(node.offer, purpose))
            purchase = self._purchases.rows[launch]
            purchase.runner_up, purchase.replaces = node.runner_up, list(replaces)
            purchase.pods = [pod.uid for pod in node.pods if pod.uid in self._state.pods]
            self._purchases.order(launch)
        return launches

    def draft(self, offer: Offer, purpose: Purpose) -> str:
        launch, table = self._purchases.draft(offer, purpose), self.table()
        self._purchases.rows[launch].daemons = table.daemons_on(table.index[offer.key])
        self._purchases.changed(launch)
        return launch

    def hold_reason(self, pod: PodInfo) -> Reason | None:
        """Why no node would start it, whatever is on offer."""
        if "gates" in pod.fact or pod.resident:
            return _DAEMON if pod.resident else _GATED
        return self._concerns.ask(Concern.placement_hold, pod) or self._supply.back_off_reason(pod.profile)

    def why_not(self, pod: PodInfo) -> Reason | None:
        """Why nothing can be bought for this pending pod. None if something can."""
        if not any(not row.deleted for row in self._pools.rows.values()):
            return NO_POOL
        if reason := self.hold_reason(pod) or refusal_of(self.choices(), pod.profile):
            return reason
        if not has_rules_about_others(self._state, pod.profile):
            return None
        own = self._reservations.spaces.get(pod.uid)
        with self._state.ledger.trial(without=[own] if own else []):
            return RULES_UNMET if self.quote([pod]).unplaced else None
