"""Buys nodes for a gang, in one decision and only if all of it then fits."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, cast

import numpy as np

from deadreckon.core.buying.daemon_sets import imagined_pod
from deadreckon.core.buying.market import Market
from deadreckon.core.buying.planner import Quote
from deadreckon.core.buying.purchases import place_of
from deadreckon.core.buying.refusals import refusal_of
from deadreckon.core.buying.sketch import Sketch
from deadreckon.core.concerns.gangs.domains import GangDomain, with_value
from deadreckon.core.concerns.gangs.keeping import GANG_RETRY, Keeping, amounts_of
from deadreckon.core.concerns.gangs.layout import Seating
from deadreckon.core.concerns.gangs.request import GangRequest
from deadreckon.core.concerns.gangs.roster import Gang
from deadreckon.core.concerns.gangs.spare import ByNode
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.profile import PODS
from deadreckon.core.kernel.concern import Context
from deadreckon.core.kernel.state import doubled, span
from deadreckon.schemas.base import Json
from deadreckon.schemas.concerns.gangs import GangRow
from deadreckon.schemas.kinds.pod import PodFact

_DOMAINS_QUOTED = 8
_SHAPES_ASKED = 16
_MOST_PIECES = 256
# A sold-out type or a lost node may take a second round, and a third. More than that looks like a loop.
_ROUNDS_AT_ONCE = 3
_OF_A_PIECE = ("priority", "tolerations", "nodeSelector", "nodeAffinity")

# A node label's key and value, or two empty texts.
Label = tuple[str, str]


class _Plan(NamedTuple):
    quote: Quote
    # What it counts on of the nodes that exist.
    places: ByNode


class GangBuying:
    def __init__(self, context: Context, rows: Mapping[str, GangRow], keeping: Keeping) -> None:
        self._state, self._keeping = context.state, keeping
        self._market = context.concerns.get(Market)
        self.gang_of = {launch: key for key, row in rows.items() for launch in row.launches}

    def add_kept(self, request: GangRequest) -> None:
        """The space that purchases keep for its members."""
        reservations, loads = self._market.reservations, self._state.ledger.loads
        for uid in reservations.spaces.keys() & request.gang.waiting.keys() if reservations.spaces else ():
            if uid not in request.kept:
                space = request.kept[uid] = reservations.spaces[uid]
                request.kept_on[uid] = loads[space][1]

    def release(self, pod: PodInfo) -> None:
        if self._market.reservations.claimable_by(pod):
            self._market.reservations.release(pod.uid)

    def give_up(self, gang: Gang, row: GangRow) -> None:
        """Its launches then serve other pods, or are abandoned as unneeded."""
        if not row.launches:
            return
        for launch in row.launches:
            del self.gang_of[launch]
        row.launches = []
        for _, pod in sorted(gang.waiting.items()):
            self.release(pod)
        self._keeping.drop(gang.key, "places")

    def launch_ended(self, row: GangRow, launch: str, was_ready: bool) -> None:
        row.launches.remove(launch)
        del self.gang_of[launch]
        if was_ready and row.blocked_at is not None and self._state.now >= row.buys_at:
            row.purchases = max(row.purchases, _ROUNDS_AT_ONCE) + 1
            self._pause(row)

    def _pause(self, row: GangRow) -> None:
        policy, excess = self._state.policy.provisioning, row.purchases - _ROUNDS_AT_ONCE
        back_off = doubled(policy.back_off_seconds, excess - 1, policy.max_back_off_seconds) if excess > 0 else 0
        row.buys_at = self._state.now + max(back_off, span(policy.quiet_seconds), 1)

    def is_real(self, row: GangRow) -> bool:
        """Whether any of its launches is more than a dry run's proposal."""
        return any(self._market.purchases.rows[launch].stage != "proposed" for launch in row.launches)

    def proceed(self, request: GangRequest) -> bool:
        """The waiting members do not fit. Returns whether nodes are coming with which they do."""
        state, row, key = self._state, request.row, request.gang.key
        if all(pool.deleted for pool in self._market.pools.rows.values()):
            self.give_up(request.gang, row)
            row.why_not_bought = ""
            return False
        assert row.blocked_at is not None
        buys_at = max(row.buys_at, row.blocked_at + span(state.policy.provisioning.quiet_seconds))
        plan = self._best_plan(request) if row.launches or state.now >= buys_at else None
        if state.now < buys_at and (plan is None or plan.quote.nodes):
            state.timers.no_later_than(GANG_RETRY, key, buys_at)
        elif plan is None and not request.quorum.is_alone:
            self.give_up(request.gang, row)
        elif plan and plan.quote.nodes:
            launches = self._market.planner.buy(plan.quote, "pods")
            row.launches += [launch for launch in launches if launch in self._market.purchases.rows]
            self.gang_of |= dict.fromkeys(row.launches, key)
            row.purchases += not request.quorum.is_alone
            self._pause(row)
        if plan and self.is_real(row) and self._keeping.purpose(key) != "minResources":
            ends_at = state.now + 2 * span(state.policy.provisioning.join_seconds)
            self._keeping.keep(key, "places", request.priority, plan.places, ends_at)
        return self.is_real(row)

    def _best_plan(self, request: GangRequest) -> _Plan | None:
        state, market, row = self._state, self._market, request.row
        samples = [pod for pod, _ in request.shapes[:_SHAPES_ASKED]]
        if held := next(filter(None, map(market.planner.hold_reason, samples)), None):
            row.why_not_bought = str(held)
            return None
        choices = market.planner.choices()
        with state.ledger.trial(without=request.kept.values()) as trial:
            sketch = Sketch(state, trial, choices, market.purchases)
            for purchase in (market.purchases.rows[launch] for launch in row.launches):
                if purchase.stage != "ready":
                    sketch.put_node(purchase.expected | {"name": place_of(purchase)})
            for labels in self._labels(request):
                plans = [plan for label in labels if (plan := self._plan(request, label))]
                if plans:
                    row.why_not_bought = ""
                    return min(plans, key=lambda plan: plan.quote.price)
        refusal, key = (
            next(filter(None, (refusal_of(choices, pod.profile) for pod in samples)), None),
            request.terms.required,
        )
        where = f" in one {key}" if key else ""
        row.why_not_bought = str(refusal or f"the pools cannot supply all that it lacks{where}, within their limits")
        return None

    def _labels(self, request: GangRequest) -> Iterator[list[Label]]:
        """The domains to compare: the preferred, if that is all that it states, and then the whole cluster."""
        terms, row, rows = request.terms, request.row, self._market.purchases.rows
        if key := terms.required or terms.preferred:
            begun = (rows[launch].expected["labels"].get(key) for launch in row.launches)
            values = (row.domain if terms.required else row.near) or sorted(set(filter(None, begun)))
            if not values:
                choices = self._market.planner.choices()
                confined = [pod.profile for pod, _ in request.shapes if terms.confines(pod.profile)]
                ids, by_id = choices.table.label(key)
                on_sale = ids[choices.usable((confined or [request.shapes[0][0].profile])[0])]
                values = sorted(str(by_id[each]) for each in np.unique(on_sale).tolist() if each)
            yield [(key, value) for value in values[:_DOMAINS_QUOTED]]
        if not terms.required:
            yield [("", "")]

    def _plan(self, request: GangRequest, label: Label) -> _Plan | None:
        """For every waiting member if that can be, or else for just enough."""
        state, quorum = self._state, request.quorum
        domain = GangDomain(with_value(state.ledger.grid, *label) if label[0] else None)
        has_choice = not quorum.is_alone and len(request.gang.waiting) > quorum.members
        for pods in (request.everyone, request.essential) if has_choice else (request.everyone,):
            with state.ledger.trial() as trial:
                seating = Seating(request, trial, domain, "pack")
                left = [pod for pod in seating.fill(pods) if not pod.charged_node]
                spare = seating.spare(left) if quorum.is_start else None
                pieces = self._pieces(request, spare.lacking, label) if spare else []
                wanted = [*(self._confined(request, pod, label) for pod in left), *pieces]
                quote = self._market.planner.quote(wanted) if wanted else Quote([], [], 0, 0)
            request.work += quote.work
            unplaced = {pod.uid for pod in quote.unplaced}
            bought = [pod for pod in left if pod.uid not in unplaced]
            is_whole = unplaced.isdisjoint(piece.uid for piece in pieces) and not (unplaced and pieces)
            if is_whole and quorum.is_met_by([*seating.pods, *bought]):
                unkept = (seat for seat in seating.seats if request.kept_on.get(seat.pod.uid) != seat.node)
                return _Plan(quote, amounts_of(unkept, spare.nodes if spare else {}))
        return None

    def _imagined(self, fact: PodFact, label: Label) -> PodInfo:
        if label[0]:
            selector = [*fact["shape"].get("nodeSelector", ()), (label[0], "In", (label[1],))]
            fact = cast(PodFact, {**fact, "shape": {**fact["shape"], "nodeSelector": selector}})
        return PodInfo(fact, self._state.pods.profiles.of(fact))

    def _confined(self, request: GangRequest, pod: PodInfo, label: Label) -> PodInfo:
        return self._imagined(pod.fact, label) if label[0] and request.terms.confines(pod.profile) else pod

    def _pieces(self, request: GangRequest, lacking: Mapping[str, int], label: Label) -> list[PodInfo]:
        """What `minResources` lacks, as pods that are no larger than its largest member."""
        if not lacking:
            return []
        sample = request.shapes[0][0].profile
        sizes = {name: 1 for name in lacking if "/" in name} | dict(sample.needs)
        count = min(
            max((-(-lacking[name] // sizes[name]) for name in lacking if name in sizes), default=1), _MOST_PIECES
        )
        shape: Json = {key: value for key, value in sample.shape.items() if key in _OF_A_PIECE}
        shape["requests"] = {name: -(-amount // count) for name, amount in lacking.items() if name != PODS}
        facts = (imagined_pod(sample.namespace, f"piece-{n}", shape, sample.scheduler) for n in range(count))
        return [self._imagined(fact, label) for fact in facts]
