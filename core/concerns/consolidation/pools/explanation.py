"""What replaces a pool's node and for what saving, or why it stays."""

from dataclasses import dataclass
from functools import partial

from deadreckon.core import words
from deadreckon.core.concerns.consolidation.candidates import Candidates
from deadreckon.core.concerns.consolidation.drains import Drains
from deadreckon.core.concerns.consolidation.dry_runs import new_node_json, types_of
from deadreckon.core.concerns.consolidation.planner import Planner
from deadreckon.core.concerns.consolidation.pools.parts import PoolParts
from deadreckon.core.explain.answer import Answer, Link
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import State
from deadreckon.schemas.base import Json, format_time
from deadreckon.schemas.pools.declaration import as_price
from deadreckon.schemas.pools.replacing_rows import NewNode, ReplacementRow


@dataclass
class ReplacementProspects:
    """It adds to what `NodeProspects` has said."""

    state: State
    planner: Planner
    drains: Drains
    candidates: Candidates
    pools: PoolParts

    def tell(self, answer: Answer, name: str) -> None:
        facts, due = answer.facts["consolidation"], self.pools.ages.due(name)
        facts["price"] = as_price(self.pools.nodes.price(name))
        if due:
            facts["due"] = {"cause": due.cause, **due.reason.to_json()}
            answer.add("It is to be replaced", words.sentence(f"{due.reason}"))
        if interruption := self.pools.interruptions.rows.get(name):
            lost = format_time(interruption.deadline_at + self.state.cluster.stood_still)
            facts["interruption"] = {"deadline": lost, "launches": interruption.launches}
            answer.conclude("draining", f"Its machine is to be taken away at {lost}, so it is drained at once.")
            bought = f"Bought for its pods: {words.listed(interruption.launches)}." if interruption.launches else ""
            answer.add("The interruption", bought, "Pods that forbid their disruption run until the machine goes.")
        elif row := self.pools.replacements.of(name):
            self._tell_progress(answer, name, row)
        elif name not in self.drains.rows:
            self._tell_prospects(answer, name, facts)

    def _tell_progress(self, answer: Answer, name: str, row: ReplacementRow) -> None:
        how = self._describe(answer, name, row.old_nodes, row.old_price, row.new_nodes)
        answer.facts["consolidation"]["replacement"] |= {"stage": row.stage, "cause": row.cause}
        if name in self.drains.rows:
            return
        hold = self.candidates.turn_hold(name, row.cause)
        wait = "the new nodes are ready" if row.stage == "launching" else f"its turn: {hold or 'that comes next'}"
        answer.facts["consolidation"] |= {"stage": "replacing", "blockers": [], "waits": [], "reasons": []}
        answer.conclude("replacing", f"It is being replaced {how}. It goes on serving until {wait}.")

    def _tell_prospects(self, answer: Answer, name: str, facts: Json) -> None:
        budgets, cause, search = self.drains.budgets(), self.candidates.cause_of(name), self.pools.search
        if not self.planner.plan(name, budgets).lacks_space:
            return
        cause = "underused" if cause == "empty" else cause
        at_once, is_free = (
            self.candidates.pool_budgets().at_once(name, cause),
            partial(self.candidates.is_free, budgets=budgets),
        )
        if obstacle := search.obstacle(name, cause):
            self._tell_obstacle(answer, obstacle)
            return
        proposal = search.best_now(name, cause, at_once, is_free)
        if proposal.obstacle:
            self._tell_obstacle(answer, proposal.obstacle)
            return
        how = self._describe(answer, name, list(proposal.nodes), proposal.old_price, proposal.new_nodes)
        facts["replacement"] |= {"stage": None, "cause": cause}
        facts["blockers"], facts["reasons"] = [], facts["reasons"][len(facts["blockers"]) :]
        if waits := facts["waits"]:
            answer.conclude("waiting", f"It could be replaced {how}, but {waits[0]}.")
        else:
            answer.conclude("candidate", f"A coming pass may replace it {how}.")

    def _tell_obstacle(self, answer: Answer, obstacle: Reason) -> None:
        answer.facts["consolidation"]["notReplaced"] = {"message": str(obstacle), **obstacle.to_json()}
        answer.conclude(answer.state, f"{answer.headline} It is not replaced either: {obstacle}.")

    def _describe(self, answer: Answer, name: str, old: list[str], old_price: int, new: list[NewNode]) -> str:
        saving = old_price - sum(each.price for each in new)
        answer.facts["consolidation"]["replacement"] = {
            "oldNodes": old,
            "oldPrice": as_price(old_price),
            "newNodes": [new_node_json(each) for each in new],
            "saving": as_price(saving),
        }
        if new:
            rows = ([each.type, each.zone, each.capacity_type, words.price(each.price), _link(each)] for each in new)
            answer.add("What replaces it").table(["Type", "Zone", "Capacity", "Price", ""], rows, len(new))
        others = [each for each in old if each != name]
        together = f"together with {words.listed(others)} " if others else ""
        money = (
            f"which saves {words.price(saving)} an hour" if saving >= 0 else f"for {words.price(-saving)} more an hour"
        )
        return f"{together}by {types_of(new) or 'free space on other nodes'}" + (f", {money}" if old_price else "")


def _link(new: NewNode) -> str:
    return Link("node", new.node) if new.node else new.launch
