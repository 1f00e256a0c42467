"""What keeps consolidation from emptying a node, and where its pods would go."""

from collections.abc import Iterable
from dataclasses import dataclass

from deadreckon.core import words
from deadreckon.core.concerns.consolidation.candidates import Candidates
from deadreckon.core.concerns.consolidation.costs import costs_of
from deadreckon.core.concerns.consolidation.drains import Drains
from deadreckon.core.concerns.consolidation.moves import Moves
from deadreckon.core.concerns.consolidation.planner import LEAVING, Planner
from deadreckon.core.concerns.consolidation.pools.explanation import ReplacementProspects
from deadreckon.core.concerns.consolidation.pools.parts import PoolParts
from deadreckon.core.concerns.consolidation.workloads import Workloads
from deadreckon.core.explain.answer import Answer, Link
from deadreckon.core.explain.obstacles import obstacle_groups, tell_groups
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Context
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.placement.rule import Refusal
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.oversized import is_refused_node

NEVER_LIFTS = "will not lift by itself"
_STAGES = {
    "cordoning": "we wait to see its taint",
    "settling": "it is cordoned, and the plan is checked again shortly",
    "evicting": "its pods are being evicted",
    "removing": "it is empty, and its removal is not yet seen",
    "drained": "it is empty, and left for an autoscaler or a person to take away",
}
_DISABLED = Reason("Disabled", "the policy turns consolidation off")
_NOT_ACTING = Reason("NotActing", "we are not acting ({because})")
_AT_THE_LIMIT = Reason("DisruptionLimit", "no more than {percent}% of the candidates may be disrupted at once")
_SHADOW = Reason("Shadow", "shadow mode only plans")
_DRY_RUN = Reason("DryRun", "the policy asks for a dry run")
_DRY_POOL = Reason("DryRun", "its pool is in a dry run")


@dataclass
class NodeProspects:
    context: Context
    planner: Planner
    moves: Moves
    drains: Drains
    candidates: Candidates
    workloads: Workloads
    pools: PoolParts

    def tell(self, answer: Answer, name: str) -> None:
        if drain := self.drains.rows.get(name):
            answer.conclude("draining", f"It is being consolidated: {_STAGES[drain.stage]}.")
            rows = self.moves.rows.items()
            targets = {uid: move.target for uid, move in rows if move.source == name}
            moves = {self.moves.kept[uid].full_name: target for uid, target in targets.items()}
            answer.facts["consolidation"] = {"stage": drain.stage, "blockers": [], "moves": moves}
            waits = self.drains.waits(name)
            answer.facts["consolidation"] |= {"waits": list(map(str, waits)), "reasons": [w.to_json() for w in waits]}
            if waits:
                answer.add("What it waits for").table([""], ([str(wait)] for wait in waits), len(waits))
            self._tell_moves(answer, "Where its pods are going", moves, targets)
        else:
            self._tell_prospects(answer, name)
        if name in self.pools.nodes.pool_of:
            state = self.context.state
            ReplacementProspects(state, self.planner, self.drains, self.candidates, self.pools).tell(answer, name)

    def _tell_prospects(self, answer: Answer, name: str) -> None:
        blockers, waits, targets = self.planner.blockers(name), self._waits(name), {}
        if not blockers:
            plan = self.planner.plan(name, self.drains.budgets())
            blockers, targets = [plan.obstacle] if plan.obstacle else [], plan.targets
            if plan.unplaced:
                self._tell_unmovable(answer, name, plan.unplaced)
        moves = {self.context.state.pods[uid].full_name: target for uid, target in targets.items()}
        answer.facts["consolidation"] = {
            "stage": None,
            "blockers": [str(reason) for reason in blockers],
            "waits": [str(reason) for reason in waits],
            "reasons": [reason.to_json() for reason in (*blockers, *waits)],
            "moves": moves,
        }
        could = f"Its {words.counted(len(moves), 'pod')} would fit elsewhere" if moves else "It has no pod to move"
        if blockers:
            others = f", and {len(blockers) - 1:,} more" if blockers[1:] else ""
            first = next((reason for reason in blockers if reason.is_lasting), blockers[0])
            lasts = " That will not lift by itself." if first.is_lasting else ""
            answer.conclude("blocked", f"It cannot be consolidated: {first}{others}.{lasts}")
        elif waits:
            answer.conclude("waiting", f"{could}, but {waits[0]}.")
        else:
            answer.conclude("candidate", f"{could}, so a coming pass may empty it.")
        if len(reasons := [*blockers, *waits]) > 1:
            rows = ([str(reason), NEVER_LIFTS if reason.is_lasting else ""] for reason in reasons)
            answer.add("What blocks consolidation").table(["", ""], rows, len(reasons))
        self._tell_moves(answer, "Where its pods would go", moves, targets)

    def _tell_moves(self, answer: Answer, title: str, moves: dict[str, str], uids: Iterable[str]) -> None:
        pods = self.context.state.pods
        costs = costs_of(self.context, self.workloads, [pods[uid] for uid in uids if uid in pods])
        answer.facts["consolidation"]["costs"] = costs_json(costs)
        tell_moves(answer, title, moves, costs)

    def _waits(self, name: str) -> list[Reason]:
        state, policy = self.context.state, self.context.state.policy.consolidation
        not_acting = state.not_acting_reason()
        is_at_the_limit = (
            name in self.candidates.eligible
            and name not in self.pools.nodes.pool_of
            and self.candidates.allowance() <= 0
        )
        waits = (
            None if policy.enabled else _DISABLED,
            None if is_refused_node(state.nodes[name]) else self.candidates.wait_reason(name),
            self.candidates.hold_reason(name),
            _NOT_ACTING.about(because=str(not_acting)) if not_acting else None,
            _AT_THE_LIMIT.about(percent=policy.max_disrupted_percent) if is_at_the_limit else None,
            _SHADOW if state.cluster.shadow else _DRY_RUN if policy.dry_run else None,
            _DRY_POOL if self.pools.nodes.is_dry(name) and not (state.cluster.shadow or policy.dry_run) else None,
        )
        return [wait for wait in waits if wait]

    def _tell_unmovable(self, answer: Answer, name: str, pod: PodInfo) -> None:
        state, title = self.context.state, f"Why {pod.full_name} cannot move"
        with state.ledger.trial(without=[pod]) as trial:
            trial.set_closed(name, LEAVING, True)
            if isinstance(refusal := state.placer.node_constraints(pod.profile), Refusal):
                answer.add(title, f"{refusal.reason}.")
            elif (best := state.placer.best(pod.profile, "gather")) in state.ledger.offered_last:
                answer.add(title, f"It fits only on nodes that are offered last, such as {best}.")
            elif best:
                answer.add(title, "Alone it would fit elsewhere, but not together with this node's larger pods.")
            else:
                groups = [group for group in obstacle_groups(self.context, pod.profile) if group["nodes"] != [name]]
                tell_groups(answer, title, groups, with_pods=False)


def costs_json(costs: dict[str, list[Reason]]) -> Json:
    return {pod: [cost.to_json() for cost in some] for pod, some in sorted(costs.items())}


def tell_moves(answer: Answer, title: str, moves: dict[str, str], costs: dict[str, list[Reason]], *notes: str) -> None:
    """The costliest first, since a long table is cut. A pod that has gone already has no costs."""
    if moves:
        ordered = sorted(moves, key=lambda pod: (-len(costs.get(pod, ())), pod))
        rows = (
            [Link("pod", pod), Link("node", moves[pod]), "; ".join(map(str, costs.get(pod, ())))] for pod in ordered
        )
        answer.add(title, *notes).table(["Pod", "To", "It costs"], rows, len(moves))
