"""What replacing the pools' nodes would save, on a copy of the model from which deletions have taken what they can."""

from collections.abc import Callable, Collection, Iterator

from deadreckon.core import words
from deadreckon.core.concerns.consolidation.concern import Consolidation
from deadreckon.core.concerns.consolidation.dry_runs import new_node_json, types_of
from deadreckon.core.concerns.consolidation.pools.appraisal import Proposal
from deadreckon.core.explain.answer import Answer
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import State
from deadreckon.core.scheduling.budgets import Budgets
from deadreckon.schemas.pools.declaration import as_price

_MOST_SEARCHES = 200


def replacements(
    state: State, consolidation: Consolidation, kept: dict[str, Reason], progress: Callable[[int], None]
) -> Iterator[Proposal]:
    """Among the nodes that are `kept`, the dearest first. The caller carries out each before it asks for the next."""
    pools, planner = consolidation.pools, consolidation.planner
    free = {name for name in kept if name in pools.nodes.pool_of and _is_free(state, consolidation, name)}
    for name in sorted(free, key=lambda name: (-pools.nodes.price(name), name))[:_MOST_SEARCHES]:
        progress(1)
        if name not in kept or not planner.movable(name) or pools.search.obstacle(name, "underused"):
            continue
        # Budgets only slow it down, so a set is weighed as if it went in one turn.
        proposal = pools.search.best_now(name, "underused", len(free), lambda other: other in free and other in kept)
        if proposal.obstacle is None:
            yield proposal


def _is_free(state: State, consolidation: Consolidation, name: str) -> bool:
    node, planner = state.nodes[name], consolidation.planner
    if node["unschedulable"] or not node["ready"] or consolidation.pools.nodes.forbids(name, "underused"):
        return False
    return not (planner.blockers(name) or Budgets(state, ()).drain_obstacle(planner.movable(name)))


def tell_money(answer: Answer, prices: dict[str, int], emptied: Collection[str], proposals: list[Proposal]) -> None:
    """`prices` are those of all the pools' nodes, before anything went."""
    now = sum(prices.values())
    saved = sum(prices.get(name, 0) for name in emptied) + sum(each.saving for each in proposals)
    answer.facts["price"] = {"now": as_price(now), "after": as_price(now - saved), "saved": as_price(saved)}
    answer.facts["replacements"] = [
        {
            "oldNodes": list(each.nodes),
            "newNodes": [new_node_json(new) for new in each.new_nodes],
            "saving": as_price(each.saving),
            "pods": len(each.moves),
        }
        for each in proposals
    ]
    if proposals:
        replaced = words.counted(sum(len(each.nodes) for each in proposals), "node")
        answer.conclude("savings", f"{answer.headline} It would replace {replaced} by cheaper ones.")
        rows = (
            [words.listed(each.nodes), types_of(each.new_nodes), f"{len(each.moves):,}", words.price(each.saving)]
            for each in proposals
        )
        answer.add("Nodes that would be replaced").table(["Nodes", "By", "Pods", "Saves"], rows, len(proposals))
    if saved:
        money = f"That saves {words.price(saved)} of the {words.price(now)} that the pools' nodes cost an hour."
        answer.conclude(answer.state, f"{answer.headline} {money}")
