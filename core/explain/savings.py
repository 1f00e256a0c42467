"""What consolidation would save if it ran to the end, on every node, labelled or not.

It works on a copy of the model, with the planner that real drains use. Time is left out: quiet periods, rests and the
share of nodes that may be disrupted at once slow consolidation down, and a budget recovers between two drains.
"""

from collections import Counter
from collections.abc import Callable, Iterable

from deadreckon.core.explain import words
from deadreckon.core.explain.answer import Answer, Link
from deadreckon.core.inventory.pods import Pod
from deadreckon.core.model import Model
from deadreckon.core.scheduling.budgets import Budgets
from deadreckon.schemas import names
from deadreckon.schemas.base import Json, format_time
from deadreckon.schemas.stored.rows import RowKey

_EMPTIED = "emptied"
_CONTROL_PLANE = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
# A phrase of the planner's reason, and the cause that it is counted under.
_CAUSES = {
    "fits on no other node": "a pod fits on no other node",
    "has no controller": "a pod has no controller",
    "PodDisruptionBudget": "a PodDisruptionBudget",
    names.DO_NOT_DISRUPT: names.DO_NOT_DISRUPT,
    "VM(s) hold": "VMs",
    "room is reserved": "reserved room",
    "has reserved room": "reserved room",
    " room": "a busy or unaccounted room",
}


def savings(
    cluster: str, rows: Iterable[tuple[RowKey, bytes]], progress: Callable[[int], None] = lambda _: None
) -> Answer:
    """`rows` are a model's. `progress` is told of each node tried."""
    model = Model.restore(cluster, rows)
    nodes = dict(model.state.nodes)
    before = {uid: pod.node for uid, pod in model.state.pods.items()}
    _settle(model)
    emptied: list[str] = []
    kept: dict[str, str] = {}
    # Each round but the last removes a node.
    while found := _one_round(model, kept, progress):
        emptied += found
    total, saved = Counter[str](), Counter[str]()
    for name, node in nodes.items():
        total.update(node["allocatable"])
        saved.update({} if name in kept else node["allocatable"])
    resources = ["cpu", "memory", *sorted(resource for resource in total if "/" in resource and total[resource])]
    moved = (pod for uid, pod in model.state.pods.items() if before[uid] not in ("", pod.node))
    answer = Answer()
    answer.facts = {
        "cluster": cluster,
        "offset": model.offset,
        "time": format_time(model.time),
        "notes": _notes(model),
        "total": {"nodes": len(nodes), **{resource: total[resource] for resource in resources}},
        "saved": {"nodes": len(emptied), **{resource: saved[resource] for resource in resources}},
        "emptied": emptied,
        "unlabelled": sorted(name for name in emptied if nodes[name]["labels"].get(names.CONSOLIDATE) != "true"),
        "moves": dict(sorted((pod.full_name, pod.node) for pod in moved)),
        "kept": dict(sorted(kept.items())),
    }
    _tell(answer, answer.facts)
    return answer


def _settle(model: Model) -> None:
    """Assumed pods land, and drains under way are planned again."""
    state, parts = model.state, model.parts
    for uid, pod in sorted(state.pods.off_node.items()):
        if pod.scheduling and pod.scheduling.stage == "assumed":
            target = pod.scheduling.target
            parts.assumptions.forget(pod)
            _move(model, state.pods[uid], target)
    for uid in sorted(parts.moves.rows):
        if uid in state.pods and not state.pods[uid].terminating:
            parts.moves.drop(uid)


def _move(model: Model, pod: Pod, node: str) -> None:
    state = model.state
    fact = pod.fact.copy()
    fact["node"] = node
    state.pods.replace_fact(pod, fact, pod.profile, state.now)
    state.charge_pod(pod)


def _one_round(model: Model, kept: dict[str, str], progress: Callable[[int], None]) -> list[str]:
    state, parts = model.state, model.parts
    emptied = []
    kept.clear()
    for name in sorted(state.nodes, key=lambda name: (name not in parts.drains.rows, parts.passes.disruption(name))):
        progress(1)
        if reason := _left_alone(model, name):
            kept[name] = reason
        elif (plan := parts.planner.plan(name, Budgets(state, ()))).obstacle:
            kept[name] = plan.obstacle
        else:
            for uid, target in plan.targets.items():
                _move(model, state.pods[uid], target)
            for key in list(state.ledger.usage(name).loads):
                state.ledger.release(key)
            # Removing it now would throw away every cached ranking.
            state.ledger.set_closed(name, _EMPTIED, True)
            emptied.append(name)
    for name in emptied:
        state.ledger.remove_node(name)
        state.ledger.set_closed(name, _EMPTIED, False)
    return emptied


def _left_alone(model: Model, name: str) -> str:
    node = model.state.nodes[name]
    if name in model.parts.drains.rows:
        return ""
    if node["labels"].get(names.CONSOLIDATE) != "true" and any(label in node["labels"] for label in _CONTROL_PLANE):
        return "it runs the control plane"
    return "it is cordoned or not ready" if node["unschedulable"] or not node["ready"] else ""


def _notes(model: Model) -> list[str]:
    state, notes = model.state, []
    if not (state.objects["PodDisruptionBudget"] or state.cluster.live):
        notes.append("The source has no PodDisruptionBudgets. If the cluster has some, add pdb to `kubectl get`.")
    unplaced = (pod for pod in state.pods.off_node.values() if not (pod.node or pod.finished or pod.terminating))
    if waiting := sum(pod.uid not in state.ledger.loads for pod in unplaced):
        notes.append(f"This sets no room aside for the {words.counted(waiting, 'pod')} without a node.")
    return notes


def _tell(answer: Answer, facts: Json) -> None:
    total, saved = facts["total"], facts["saved"]
    of_all = f"of {words.counted(total['nodes'], 'node')}"
    if saved["nodes"]:
        moving = words.counted(len(facts["moves"]), "pod")
        answer.conclude("savings", f"Consolidation would remove {saved['nodes']:,} {of_all}, by moving {moving}.")
        rows = [_saving(name, units, saved[name]) for name, units in total.items()]
        answer.add("Allocatable").table(["", "Now", "After", "Saved", "Share"], rows, len(rows))
        unlabelled = set(facts["unlabelled"])
        note = f"{len(unlabelled):,} of them would need the label {names.CONSOLIDATE}=true." if unlabelled else ""
        nodes = ([Link("node", name), "unlabelled" if name in unlabelled else "labelled"] for name in facts["emptied"])
        answer.add("Nodes that would go, in order", note).table(["Node", ""], nodes, saved["nodes"])
    else:
        answer.conclude("none", f"Consolidation would remove none {of_all}.")
    causes: dict[str, list[str]] = {}
    for name, reason in facts["kept"].items():
        causes.setdefault(next((cause for phrase, cause in _CAUSES.items() if phrase in reason), reason), []).append(
            name
        )
    if causes:
        ordered = sorted(causes.items(), key=lambda item: (-len(item[1]), item[0]))
        groups = ([f"{len(kept):,}", cause, Link("node", kept[0]), facts["kept"][kept[0]]] for cause, kept in ordered)
        answer.add("What keeps the rest").table(["Nodes", "Cause", "For example", ""], groups, len(causes))


def _saving(name: str, total: int, saved: int) -> list[str]:
    figures = (words.amount(name, units) for units in (total, total - saved, saved))
    return [name, *figures, f"{100 * saved // max(total, 1)}%"]
