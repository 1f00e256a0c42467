"""What it would cost to replace a set of nodes, and whether that is worth the disruption. It changes nothing."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from deadreckon.core import words
from deadreckon.core.buying.offers import with_driver_zones
from deadreckon.core.buying.planner import Quote
from deadreckon.core.concerns.consolidation.moves import KeptSpace, keep_in_trial
from deadreckon.core.concerns.consolidation.planner import LEAVING, Planner
from deadreckon.core.concerns.consolidation.pools.ages import Ages
from deadreckon.core.concerns.consolidation.pools.nodes import PoolNodes
from deadreckon.core.inventory.grid import Mask
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.trial import Trial
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import State
from deadreckon.schemas.pools.disruption import BudgetReason
from deadreckon.schemas.pools.replacing_rows import NewNode

# Old and new nodes are paid for together while the old take their turns. At 5 minutes a turn, 12 hours repay that.
_TURNS_TO_REPAY = 144
_MOST_WEIGHT = 2
_LIFTS_PER_PLACEMENT = 4
_TRIAL_NODE_COST = 32

NO_CHEAPER = Reason("NoCheaperNodes", "no cheaper nodes would hold its pods", "no cheaper nodes")
TOO_SMALL = Reason(
    "SavingTooSmall",
    "replacing {nodes} would save {saving} an hour, and the disruption is worth {least}",
    "too small a saving",
)
AT_LIMIT = Reason("AtLimit", "old and new nodes exist together for a while, and {limit}", "a pool's limit")
_UNAVAILABLE = Reason("NothingToBuy", "nothing can be bought for {pod} just now", "nothing can be bought")


@dataclass
class Proposal:
    nodes: Sequence[str]
    cause: BudgetReason
    old_price: int
    # pod uid: a node that stays
    targets: dict[str, str] = field(default_factory=dict)
    quote: Quote | None = None
    least_saving: int = 0
    obstacle: Reason | None = None
    # In placements.
    work: int = 0
    lost_headroom: bool = False

    @property
    def may_gain_without_free_space(self) -> bool:
        """Fewer pods never need dearer nodes, unless those that took free space broke a rule or used up headroom."""
        is_too_dear = self.obstacle and self.obstacle.code in (NO_CHEAPER.code, TOO_SMALL.code)
        is_refused = (self.obstacle and not is_too_dear) or (self.quote and self.quote.unplaced)
        return bool(self.targets and (is_refused or self.lost_headroom))

    @property
    def saving(self) -> int:
        return self.old_price - (self.quote.price if self.quote else 0)

    @property
    def surplus(self) -> int:
        """So a larger set wins only if its further nodes are worth their disruption too."""
        return self.saving - self.least_saving

    @property
    def new_nodes(self) -> list[NewNode]:
        return [NewNode(*each.offer.key, each.offer.price) for each in (self.quote.nodes if self.quote else ())]

    @property
    def moves(self) -> dict[str, str]:
        """By pod uid, with names for the new nodes that no Node can have. Headroom is on no node, and does not move."""
        quoted = enumerate(self.quote.nodes if self.quote else ())
        return self.targets | {pod.uid: new_name(index) for index, each in quoted for pod in each.pods if pod.node}


def new_name(index: int) -> str:
    return f"new/{index + 1}"


class Appraiser:
    def __init__(self, state: State, planner: Planner, pool_nodes: PoolNodes, ages: Ages) -> None:
        self._state, self._planner, self._nodes, self._ages = state, planner, pool_nodes, ages
        self._market = pool_nodes.market

    def appraise(
        self, nodes: Sequence[str], cause: BudgetReason, uses_free_space: bool, at_once: int, effort: int
    ) -> Proposal:
        """With `uses_free_space`, only the pods that fit on no node that stays are bought for."""
        proposal = Proposal(nodes, cause, sum(map(self._nodes.price, nodes)))
        pods = self._planner.movable(*nodes)
        proposal.work = len(pods) // _LIFTS_PER_PLACEMENT + 1
        if cause == "underused":
            proposal.least_saving = self._least_saving(proposal, len(pods), at_once)
        baselines = self._planner.baselines(pods) if uses_free_space else {}
        lacking = self._planner.headroom.lacking() if cause == "underused" else {}
        with self._state.ledger.trial(without=pods) as trial:
            for name in nodes:
                trial.set_closed(name, LEAVING, True)
            if uses_free_space:
                staying = self._not_due()
                for pod in pods:
                    among = staying & baselines[pod].no_worse() if pod in baselines else staying
                    if target := self._planner.target(pod, None, among):
                        keep_in_trial(self._state, trial, pod, target)
                        proposal.targets[pod.uid] = target
                proposal.work += len(pods)
            homeless = [pod for pod in pods if pod.uid not in proposal.targets]
            proposal.lost_headroom = bool(units := self._planner.headroom.lost_since(lacking))
            proposal.obstacle = self._price(proposal, homeless + units, effort)
        return proposal

    def _not_due(self) -> Mask:
        """A pod that is moved onto a drifted or expired node would have to move again."""
        grid = self._state.ledger.grid
        mask = grid.present.copy()
        mask[[grid.slots[name] for name, row in self._ages.rows.items() if row.due_at is not None]] = False
        return mask

    def _least_saving(self, proposal: Proposal, pods: int, at_once: int) -> int:
        """Nodes with more pods for their price than the rest of their pool must save more."""
        lead, price = proposal.nodes[0], proposal.old_price
        pool_price, pool_pods = self._nodes.totals(self._nodes.pool_of[lead])
        weighted = min(max(price, pool_price * pods // max(pool_pods, 1)), _MOST_WEIGHT * price)
        turns = -(-len(proposal.nodes) // max(at_once, 1))
        share = weighted * self._nodes.terms(lead).disruption.min_saving_percent // 100
        return max(share, price * (turns - 1) // _TURNS_TO_REPAY, 1)

    def _price(self, proposal: Proposal, pods: list[PodInfo], effort: int) -> Reason | None:
        planner, is_for_price = self._market.planner, proposal.cause == "underused"
        if not pods:
            return None
        floor = planner.floor(pods)
        if is_for_price and floor + proposal.least_saving > proposal.old_price:
            return self._too_small(proposal, proposal.old_price - floor) if floor < proposal.old_price else NO_CHEAPER
        pools = self._pools_for(proposal.nodes[0])
        proposal.quote = quote = planner.quote(pods, pools, effort)
        proposal.work += quote.work
        if is_for_price and not quote.unplaced and self._buys_a_copy(proposal, quote):
            return NO_CHEAPER
        if not quote.unplaced and (proposal.surplus >= 0 or not is_for_price):
            return None
        if limit := self._limit_reached(proposal, pools):
            return AT_LIMIT.about(limit=str(limit))
        if quote.unplaced:
            return NO_CHEAPER if is_for_price else _UNAVAILABLE.about(pod=quote.unplaced[0].full_name)
        return self._too_small(proposal, proposal.saving) if proposal.saving > 0 else NO_CHEAPER

    def _buys_a_copy(self, proposal: Proposal, quote: Quote) -> bool:
        """Keeping that node, and emptying the others onto it, saves as much and evicts fewer pods."""
        old = (self._market.supply.offer_of(self._state.nodes[name]) for name in proposal.nodes)
        return len(quote.nodes) == 1 and any(offer and offer.key == quote.nodes[0].offer.key for offer in old)

    def _too_small(self, proposal: Proposal, saving: int) -> Reason:
        nodes = words.listed(proposal.nodes) if proposal.nodes[1:] else "it"
        amount = words.price(saving) if proposal.quote else f"at most {words.price(saving)}"
        return TOO_SMALL.about(nodes=nodes, saving=amount, least=words.price(proposal.least_saving))

    def _pools_for(self, lead: str) -> list[str]:
        """A real replacement cannot come from a pool that only proposes."""
        pools, is_dry = self._market.pools, self._nodes.is_dry(lead)
        return sorted(
            name for name, row in pools.rows.items() if not row.deleted and (is_dry or not pools.is_dry(name))
        )

    def _limit_reached(self, proposal: Proposal, pools: Collection[str]) -> Reason | None:
        """One that leaves too little to buy the old nodes over again."""
        supply, nodes = self._market.supply, self._state.nodes
        offers = [offer for name in proposal.nodes if (offer := supply.offer_of(nodes[name]))]
        allowances = (each for each in supply.allowances() if each.pool in pools and not each.only)
        return next((each.reason for each in allowances if each.left < max(sum(map(each.use, offers)), 1)), None)

    def verify(self, proposal: Proposal) -> Reason | None:
        """The dearer checks, for a proposal that would otherwise be taken."""
        if stranded := self._stranded_volume(proposal):
            return stranded
        state, moves = self._state, proposal.moves
        pods = [state.pods[uid] for uid in moves]
        rules, headroom = state.placer.rules, self._planner.headroom
        is_delicate = any(rules.is_entangled(pod.profile) for pod in pods) or self._planner.baselines(pods)
        lacking = headroom.lacking() if proposal.cause == "underused" else {}
        if not (is_delicate or lacking):
            return None
        proposal.work += len(pods) + _TRIAL_NODE_COST
        with state.ledger.trial() as trial:
            self.add_new_nodes(trial, proposal)
            for name in proposal.nodes:
                trial.set_closed(name, LEAVING, True)
            if shortage := self._planner.spreading_takes_headroom(moves, lacking):
                return shortage
            kept = {pod.uid: keep_in_trial(state, trial, pod, moves[pod.uid]) for pod in pods}
            return headroom.worsened(lacking) or self.rehearse(proposal.nodes, moves, kept)

    def _stranded_volume(self, proposal: Proposal) -> Reason | None:
        """The last of the nodes would have to stay, after its replacement was bought and the others drained."""
        if not (self._state.logic.foresees_stranded_volumes and self._planner.stranded_volume(proposal.nodes)):
            return None
        proposal.work += _TRIAL_NODE_COST
        with self._state.ledger.trial() as trial:
            self.add_new_nodes(trial, proposal)
            return self._planner.stranded_volume(proposal.nodes)

    def add_new_nodes(self, trial: Trial, proposal: Proposal) -> None:
        for index, each in enumerate(proposal.quote.nodes if proposal.quote else ()):
            fact = each.offer.expected(new_name(index))
            fact["name"] = new_name(index)
            trial.put_node(with_driver_zones(fact, self._state.logic))

    def rehearse(self, nodes: Sequence[str], moves: Mapping[str, str], kept: Mapping[str, KeptSpace]) -> Reason | None:
        """Each node's drain will check its own pods, while the space `kept` for all the others is taken."""
        for name in nodes:
            pods = self._planner.movable(name)
            with self._state.ledger.trial(without=[kept[pod.uid] for pod in pods if pod.uid in kept]):
                if obstacle := self._planner.place(name, pods, None, moves).obstacle:
                    return obstacle
        return None
