"""What consolidation would save if it ran to the end, on every node, labelled or not.

It works on a copy of the model, with the planner that real drains use. Time is left out: quiet periods, rests and the
share of nodes that may be disrupted at once slow consolidation down, and a budget recovers between two drains.
"""

from collections import Counter
from collections.abc import Callable

from deadreckon.core import words
from deadreckon.core.concerns.consolidation.concern import Consolidation
from deadreckon.core.concerns.consolidation.costs import costs_of
from deadreckon.core.concerns.consolidation.explanation import NEVER_LIFTS, costs_json, tell_moves
from deadreckon.core.concerns.consolidation.moves import things_for
from deadreckon.core.concerns.consolidation.planner import LEAVING, Plan
from deadreckon.core.concerns.consolidation.pools.savings import replacements, tell_money
from deadreckon.core.explain.answer import Answer, Link
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Context
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import State
from deadreckon.core.scheduling.budgets import Budgets
from deadreckon.schemas import names
from deadreckon.schemas.base import Json, format_time
from deadreckon.schemas.kinds.node import NodeFact

_RUNS_CONTROL_PLANE = Reason("ControlPlane", "it runs the control plane")
_OUT_OF_SERVICE = Reason("OutOfService", "it is cordoned or not ready")
_UNITS = {"cpu": (1000, ""), "memory": (2**30, "Gi")}


def run_to_the_end(context: Context, consolidation: Consolidation, progress: Callable[[int], None]) -> Answer:
    """The model is of no further use. `progress` is told of each node tried."""
    state = context.state
    nodes = dict(state.nodes)
    before = {uid: pod.node for uid, pod in state.pods.items()}
    pool_nodes = consolidation.pools.nodes
    prices = {name: pool_nodes.price(name) for name in pool_nodes.pool_of}
    _settle(context, consolidation)
    emptied: list[str] = []
    kept: dict[str, Reason] = {}
    # Each round but the last removes a node.
    while found := _one_round(state, consolidation, state.nodes.keys() - emptied, kept, progress):
        emptied += found
    total, saved = Counter[str](), Counter[str]()
    for name, node in nodes.items():
        total.update(node["allocatable"])
        saved.update({} if name in kept else node["allocatable"])
    resources = ["cpu", "memory", *sorted(resource for resource in total if "/" in resource and total[resource])]
    moved = [pod for uid, pod in state.pods.items() if before[uid] not in ("", pod.node)]
    costs = costs_of(context, consolidation.workloads, moved)
    moves = dict(sorted((pod.full_name, pod.node) for pod in moved))
    proposals = []
    for proposal in replacements(state, consolidation, kept, progress):
        proposals.append(proposal)
        # Pods bound for new nodes keep their charges, so that the rules between pods still see them.
        for uid, target in proposal.targets.items():
            _move(state, state.pods[uid], target)
        for name in proposal.nodes:
            state.ledger.set_closed(name, LEAVING, True)
            del kept[name]
    answer = Answer()
    answer.facts = {
        "cluster": state.name,
        "offset": state.cluster.offset,
        "time": format_time(state.cluster.time),
        "notes": _notes(state) if nodes else [],
        "total": {"nodes": len(nodes), **{resource: total[resource] for resource in resources}},
        "saved": {"nodes": len(emptied), **{resource: saved[resource] for resource in resources}},
        "emptied": emptied,
        "unlabelled": sorted(name for name in emptied if name not in prices and not _is_labelled(nodes[name])),
        "moves": moves,
        "costs": costs_json(costs),
        "kept": {name: str(reason) for name, reason in sorted(kept.items())},
        "keptReasons": {name: reason.to_json() for name, reason in sorted(kept.items())},
    }
    _tell(answer, answer.facts, kept, costs)
    if prices:
        tell_money(answer, prices, emptied, proposals)
    return answer


def _settle(context: Context, consolidation: Consolidation) -> None:
    """Assumed pods land, and drains under way are planned again."""
    state = context.state
    for uid, pod in sorted(state.pods.off_node.items()):
        if pod.scheduling and pod.scheduling.stage == "assumed":
            target = pod.scheduling.target
            context.assumptions.forget(pod)
            _move(state, state.pods[uid], target)
    for uid in sorted(consolidation.moves.rows):
        if uid in state.pods and not state.pods[uid].terminating:
            consolidation.moves.drop(uid)


def _move(state: State, pod: PodInfo, node: str) -> None:
    fact, things = pod.fact.copy(), things_for(state, pod, node)
    fact["node"] = node
    state.pods.replace_fact(pod, fact, pod.profile, state.now)
    state.charge(pod, pod.profile, node, things)


def _one_round(
    state: State,
    consolidation: Consolidation,
    nodes: set[str],
    kept: dict[str, Reason],
    progress: Callable[[int], None],
) -> list[str]:
    draining, pool_nodes = consolidation.drains.rows, consolidation.pools.nodes
    emptied = []
    kept.clear()
    for name in sorted(consolidation.candidates.in_order(nodes), key=lambda name: name not in draining):
        progress(1)
        left_alone = None if name in draining else _left_alone(state.nodes[name])
        if name in pool_nodes.pool_of and name not in draining:
            left_alone = left_alone or pool_nodes.forbids(name, consolidation.drains.reason_for(name))
        plan = Plan({}, left_alone) if left_alone else consolidation.planner.plan(name, Budgets(state, ()))
        if plan.obstacle:
            blockers = () if left_alone else consolidation.planner.blockers(name)
            kept[name] = next((reason for reason in blockers if reason.is_lasting), plan.obstacle)
        else:
            for uid, target in plan.targets.items():
                _move(state, state.pods[uid], target)
            for owner in list(state.ledger.usage(name).loads):
                state.ledger.release(owner)
            # Removing it now would throw away every cached ranking.
            state.ledger.set_closed(name, LEAVING, True)
            emptied.append(name)
    # The pools go on counting their nodes, so those only stay closed.
    for name in (name for name in emptied if name not in pool_nodes.pool_of):
        state.ledger.remove_node(name)
        state.ledger.set_closed(name, LEAVING, False)
    return emptied


def _is_labelled(node: NodeFact) -> bool:
    return node["labels"].get(names.CONSOLIDATE) == "true"


def _left_alone(node: NodeFact) -> Reason | None:
    if not _is_labelled(node) and node["labels"].keys() & names.CONTROL_PLANE:
        return _RUNS_CONTROL_PLANE
    return _OUT_OF_SERVICE if node["unschedulable"] or not node["ready"] else None


def _notes(state: State) -> list[str]:
    notes = []
    if not state.pods:
        notes.append("The source has no pods, so every node looks empty. If the cluster has some, do not act on this.")
    if not (state.objects["PodDisruptionBudget"] or state.cluster.live):
        notes.append("The source has no PodDisruptionBudgets. If the cluster has some, add pdb to `kubectl get`.")
    if not (state.objects["PersistentVolume"] or state.cluster.live):
        notes.append("The source has no PersistentVolumes, so it may list a node with local data. Add pvc,pv to it.")
    has_disks = any("disk" in row.fact for row in state.objects["PersistentVolume"].values())
    if has_disks and not (state.objects["CSINode"] or state.cluster.live):
        notes.append("The source has no CSINodes, so attach limits are not checked. Add csinodes to it.")
    stages = (pod.scheduling.stage for pod in state.pods.off_node.values() if pod.scheduling)
    if preparing := sum(stage == "preparing" for stage in stages):
        notes.append(
            f"This leaves alone the nodes of {words.counted(preparing, 'pod')} still to get volumes or devices."
        )
    policy = state.policy.consolidation
    for reason, limit in (("empty", policy.max_empty_nodes), ("underused", policy.max_underused_nodes)):
        if limit in (0, "0%") or (policy.windows and not any(reason in window.reasons for window in policy.windows)):
            notes.append(f"The policy's limits or windows never let an {reason} node go. This counts them anyway.")
    unplaced = (pod for pod in state.pods.off_node.values() if pod.awaits_node)
    if waiting := sum(pod not in state.ledger.loads for pod in unplaced):
        notes.append(f"This sets no space aside for the {words.counted(waiting, 'pod')} without a node.")
    return notes


def _tell(answer: Answer, facts: Json, kept: dict[str, Reason], costs: dict[str, list[Reason]]) -> None:
    total, saved = facts["total"], facts["saved"]
    of_all = f"of {words.counted(total['nodes'], 'node')}"
    if saved["nodes"]:
        moving = words.counted(len(facts["moves"]), "pod")
        answer.conclude("savings", f"Consolidation would remove {saved['nodes']:,} {of_all}, by moving {moving}.")
        rows = [_saving(name, units, saved[name]) for name, units in total.items()]
        answer.add("Allocatable").table(["", "Now", "After", "Saved", "Share"], rows, len(rows))
        unlabelled = set(facts["unlabelled"])
        note = f"{len(unlabelled):,} of them would need the label {names.CONSOLIDATE}=true." if unlabelled else ""
        nodes = ([Link("node", name), "unlabelled" if name in unlabelled else ""] for name in facts["emptied"])
        answer.add("Nodes that would go, in order", note).table(["Node", ""], nodes, saved["nodes"])
        tally = Counter(str(cost) for some in costs.values() for cost in some).most_common()
        notes = (f"For {words.counted(pods, 'pod')}: {cost}." for cost, pods in tally)
        tell_moves(answer, "What the moves cost", facts["moves"], costs, *notes)
    elif not total["nodes"]:
        answer.conclude("none", "The cluster has no nodes, so there is nothing to save.")
    else:
        answer.conclude("none", f"Consolidation would remove none {of_all}.")
    causes: dict[str, list[str]] = {}
    for name, reason in sorted(kept.items()):
        causes.setdefault(f"{reason.brief} ({NEVER_LIFTS})" if reason.is_lasting else reason.brief, []).append(name)
    if causes:
        ordered = sorted(causes.items(), key=lambda item: (-len(item[1]), item[0]))
        groups = ([f"{len(some):,}", cause, Link("node", some[0]), str(kept[some[0]])] for cause, some in ordered)
        answer.add("What keeps the rest").table(["Nodes", "Cause", "For example", ""], groups, len(causes))


def _saving(name: str, total: int, saved: int) -> list[str]:
    """One unit for the whole row, so that it adds up."""
    size, suffix = _UNITS.get(name, (1, ""))
    figures = (f"{units / size:,.3f}".rstrip("0").rstrip(".") + suffix for units in (total, total - saved, saved))
    return [name, *figures, f"{100 * saved // max(total, 1)}%"]
