"""Plans that are only reported. They are pretended in a trial, so that they share no space with each other."""

from collections.abc import Iterator

from deadreckon.core import words
from deadreckon.core.concerns.consolidation.moves import Moves, keep_in_trial
from deadreckon.core.concerns.consolidation.planner import LEAVING
from deadreckon.core.concerns.consolidation.pools.appraisal import Proposal
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.trial import Trial
from deadreckon.core.kernel.state import State
from deadreckon.schemas.base import Json
from deadreckon.schemas.concerns.consolidation import DRY_PLANS, DryPlanRow, NodePlan
from deadreckon.schemas.pools.declaration import as_price
from deadreckon.schemas.pools.replacing_rows import NewNode


def new_node_json(new: NewNode) -> Json:
    described = {"pool": new.pool, "type": new.type, "zone": new.zone, "capacityType": new.capacity_type}
    known = {"launch": new.launch, "node": new.node}
    return described | {"price": as_price(new.price)} | {key: value for key, value in known.items() if value}


def types_of(new_nodes: list[NewNode]) -> str:
    return words.listed([new.type for new in new_nodes])


class DryRuns:
    def __init__(self, state: State, moves: Moves) -> None:
        self._state, self._moves = state, moves
        self.rows = state.store.table(DRY_PLANS)

    def found_in(self, this_pass: int) -> Iterator[tuple[str, DryPlanRow]]:
        return ((name, plan) for name, plan in sorted(self.rows.items()) if plan.found_in_pass == this_pass)

    def report(self, trial: Trial, name: str, plan: DryPlanRow) -> None:
        reported = self.rows.get(name)
        self.rows.put(name, plan)
        self.pretend(trial, name, plan)
        if reported and (reported.moves, reported.new_nodes, reported.saving) == (
            plan.moves,
            plan.new_nodes,
            plan.saving,
        ):
            return
        moves = {self._state.pods[uid].full_name: target for uid, target in plan.moves.items()}
        reason = f"it would be replaced by {types_of(plan.new_nodes)}" if plan.new_nodes else "its pods fit elsewhere"
        self._state.emit(
            NodePlan,
            node=name,
            moves=moves,
            cause=plan.cause,
            replaces=[name, *plan.partners] if plan.new_nodes or plan.partners else None,
            new_nodes=[new_node_json(new) for new in plan.new_nodes] or None,
            saving=None if plan.saving is None else as_price(plan.saving),
            reason=f"dry run: {reason}",
        )

    def report_proposal(self, trial: Trial, proposal: Proposal, this_pass: int) -> None:
        lead, *partners = proposal.nodes
        plan = DryPlanRow(proposal.moves, this_pass, proposal.cause, proposal.saving, partners, proposal.new_nodes)
        self.report(trial, lead, plan)

    def pretend(self, trial: Trial, name: str, plan: DryPlanRow) -> list[PodInfo]:
        """That its nodes are drained. Returns the pods that this moves."""
        for each in (name, *plan.partners):
            trial.set_closed(each, LEAVING, True)
        pods = [pod for uid in plan.moves if (pod := self._state.pods.get(uid)) and uid not in self._moves.rows]
        for pod in pods:
            keep_in_trial(self._state, trial, pod, plan.moves[pod.uid])
        return pods
